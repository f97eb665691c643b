// The Result screen: what the answers make of the pool, before it is saved.

import { askMore, finish, open } from "./actions.js";
import { button, count, element, key, text } from "./dom.js";
import { gallery } from "./gallery.js";
import { labelsUsed, store } from "./store.js";

const SHOWN_AT_FIRST = 7;
const unfolded = new Set(); // titles of the sections that show all their samples

function section(title, caption, samples) {
  const answers = new Map(store.state.answers.map(({ row, name }) => [row, name ?? "Skipped"]));
  const mark = ({ row }) => answers.get(row);
  const shown = unfolded.has(title) ? samples : samples.slice(0, SHOWN_AT_FIRST);
  const unfold = () => {
    unfolded.add(title);
    node.append(gallery(samples.slice(shown.length), mark));
    more.remove();
  };
  const more = shown.length < samples.length && button("link", unfold, "Show more");
  const heading = element("h2", {}, element("strong", {}, title), text(caption), more);
  const node = element("section", {}, heading, gallery(shown, mark));
  return node;
}

function newClass({ name, samples, answers, leastSure }) {
  const members = leastSure.length ? "the least sure first" : "the model gives it no other sample";
  return section(
    name,
    `about ${samples.toLocaleString("en")} in the pool · ${answers} labelled · ${members}`,
    leastSure,
  );
}

export function resultScreen() {
  const { result, state, run } = store;
  const isCurrent = result.turn === state.turn;
  const endsEarly = state.question && labelsUsed() < run.budget;
  const { length } = result.classes;
  const title = `${length || "No"} new class${length === 1 ? "" : "es"}`;
  const further = state.question
    ? button("once", () => open("label"), "Keep labelling")
    : isCurrent && button("once", askMore, "Label 5 more");
  // To save has no key, so that no spare press can end the run.
  const onward = isCurrent
    ? button("primary once", finish, endsEarly ? "Save and finish early" : "Save and finish")
    : button("primary once", () => open("result"), "Update the result", key("Ctrl ⏎"));
  const notes = [
    isCurrent ? "The model is not saved yet." : "The answers have changed since this result.",
    endsEarly && `You have used ${labelsUsed()} of ${count(run.budget, "label")}.`,
  ];
  return [
    element("div", { className: "title" }, element("h1", {}, title), further, onward),
    element("p", { className: "quiet" }, notes.filter(Boolean).join(" ")),
    element("p", { id: "old-classes" }, result.oldClasses),
    section("Still novel", result.novelNote, result.novel),
    ...result.classes.map(newClass),
  ];
}
