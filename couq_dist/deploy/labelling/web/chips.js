// The classes that have no card: the runners-up, and the list of all. Pointing at one compares it.

import { $, badge, breakable, button, element, strip, text, tile } from "./dom.js";
import { store } from "./store.js";

export const RUNNERS_UP = 5;

let compared; // the class whose examples show
let highlighted; // the class that the arrow keys have moved to, if it has no card

// Shows a class's examples under the picture in question.
function compare(known) {
  if (known === compared) return;
  compared = known;
  $("comparison").hidden = !known;
  if (!known) return;
  const name = element("strong", {}, known.name);
  const heading = element("h2", { className: "clipped" }, "Compare with ", name);
  $("comparison").replaceChildren(heading, strip(known.examples));
}

function chip({ name }, choose, ...children) {
  const [show, hide] = [() => compare(store.classes.get(name)), () => compare(highlighted)];
  // Not on entering, which a resting pointer does too when the list scrolls under it.
  const events = { onpointermove: show, onpointerleave: hide, onfocus: show, onblur: hide };
  return Object.assign(
    button("chip once", () => choose(name), ...children),
    { value: name, ...events },
  );
}

export function drawRunnersUp(classes, choose) {
  const runnerUp = (known) => {
    const [example] = known.examples;
    const name = element("span", {}, ...breakable(known.name));
    return element("div", {}, example?.image && tile(example), chip(known, choose, name));
  };
  $("runners-up").replaceChildren(...classes.slice(0, RUNNERS_UP).map(runnerUp));
}

// Those added in this run come first. Only the classes in `matches` show.
export function drawList(matches, choose) {
  const classes = [...store.classes.values()].sort((a, b) => !a.isNew - !b.isNew);
  const chips = $("classes").children;
  if (classes.length !== chips.length || classes.some(({ name }, at) => name !== chips[at].value)) {
    const listed = (known) => chip(known, choose, text(known.name, "clipped"), badge(known));
    $("classes").replaceChildren(...classes.map(listed));
  }
  for (const each of chips) each.toggleAttribute("hidden", !matches.has(each.value));
}

export function highlightChip(known) {
  compare((highlighted = known));
  for (const each of document.querySelectorAll(".chip")) {
    each.classList.toggle("chosen", each.value === known?.name);
    if (each.value === known?.name) each.scrollIntoView({ block: "nearest" });
  }
}
