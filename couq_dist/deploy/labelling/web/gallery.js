// Pictures that can be selected. To select changes no answer.

import { select } from "./actions.js";
import { $, button, element, text, tile } from "./dom.js";
import { follow, store } from "./store.js";
import { zoom } from "./zoom.js";

let anchor; // the row that was clicked last

const choices = () => [...$("screen").querySelectorAll("button.choice")];

function toggle(row, { shiftKey }) {
  const rows = choices().map(({ value }) => Number(value));
  const [from, to] = [rows.indexOf(anchor), rows.indexOf(row)].sort((a, b) => a - b);
  anchor = row;
  if (shiftKey && from >= 0) select([...store.selected, ...rows.slice(from, to + 1)]);
  else if (store.selected.has(row)) select([...store.selected].filter((other) => other !== row));
  else select([...store.selected, row]);
}

// `mark` gives the words, if any, to put on a sample.
export function gallery(samples, mark = () => "") {
  const figure = (sample) => {
    const choice = button(
      "choice",
      (event) => toggle(sample.row, event),
      tile(sample, { loading: "lazy" }),
    );
    Object.assign(choice, {
      value: sample.row,
      ariaPressed: false,
      ondblclick: () => zoom(sample),
    });
    const lens = sample.image && button("lens", () => zoom(sample), "⤢");
    if (lens) Object.assign(lens, { ariaLabel: "Enlarge", tabIndex: -1 });
    const words = mark(sample);
    return element(
      "figure",
      { className: "framed" },
      choice,
      lens,
      words && text(words, "mark clipped"),
    );
  };
  return element("div", { className: "gallery" }, ...samples.map(figure));
}

follow(["selected"], () => {
  for (const choice of choices()) choice.ariaPressed = store.selected.has(Number(choice.value));
});
