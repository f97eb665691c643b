// The Review screen: every answer, by class.

import { open, select } from "./actions.js";
import { badge, button, count, element, key } from "./dom.js";
import { gallery } from "./gallery.js";
import { field } from "./picker.js";
import { store } from "./store.js";

function section(known, samples) {
  const selectAll = () => {
    select(samples.map(({ row }) => row));
    field.focus();
  };
  const heading = element(
    "h2",
    {},
    element("strong", {}, known?.name ?? "Skipped"),
    badge(known),
    // To give all of a new class's answers another name is to rename it, or to merge it.
    known?.isNew && button("link", selectAll, "Rename or merge"),
  );
  return element("section", {}, heading, gallery(samples));
}

export function reviewScreen() {
  const { question, answers } = store.state;
  const samples = Map.groupBy(answers, ({ name }) => name);
  const classes = [...store.classes.values()].filter(({ name }) => samples.has(name));
  classes.sort((a, b) => !a.isNew - !b.isNew);
  const sections = classes.map((known) => section(known, samples.get(known.name)));
  if (samples.has(null)) sections.push(section(undefined, samples.get(null)));
  const title = question
    ? `${count(answers.length, "answer")} so far`
    : "That was the last question";
  const onward = question
    ? button("primary once", () => open("label"), "Keep labelling", key("Esc"))
    : button("primary once", () => open("result"), "See the result", key("Ctrl ⏎"));
  return [
    element("div", { className: "title" }, element("h1", {}, title), onward),
    element("div", { id: "answers" }, ...sections),
  ];
}
