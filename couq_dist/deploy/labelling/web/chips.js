// The classes that have no card: the runners-up, and the list of all. Pointing at one compares it.

import { $, badge, button, element, strip, text, tile } from "./dom.js";
import { store } from "./store.js";

export const RUNNERS_UP = 5;

// Shows a class's examples under the picture in question.
export function compare(known) {
  $("comparison").hidden = !known;
  if (!known) return;
  const name = element("strong", {}, known.name);
  const heading = element("h2", { className: "clipped" }, "Compare with ", name);
  $("comparison").replaceChildren(heading, strip(known.examples));
}

function chip({ name }, choose, ...children) {
  const [show, hide] = [() => compare(store.classes.get(name)), () => compare(undefined)];
  const events = { onpointerenter: show, onpointerleave: hide, onfocus: show, onblur: hide };
  return Object.assign(
    button("chip once", () => choose(name), ...children),
    { value: name, ...events },
  );
}

export function drawRunnersUp(classes, choose) {
  const runnerUp = (known) => {
    const [example] = known.examples;
    const picture = example?.image && tile(example, { alt: "", title: "", onerror: null });
    return chip(known, choose, picture, text(known.name, "clipped"));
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
  for (const each of document.querySelectorAll(".chip")) {
    each.classList.toggle("chosen", each.value === known?.name);
    if (each.value === known?.name) each.scrollIntoView({ block: "nearest" });
  }
}
