// The Label screen: the sample in question, how novel it is, and the samples most like it.

import { element, large, strip, text, tile } from "./dom.js";
import { store } from "./store.js";

const UNUSUAL = 0.8;

// `share` of the known classes' samples are less novel than this one.
function noveltyCue(share) {
  const isNovel = share > 1 - store.run.falseAlarmRate;
  const verdict = isNovel ? "Looks novel" : share > UNUSUAL ? "Looks unusual" : "Looks familiar";
  return element(
    "span",
    {
      id: "novelty",
      className: isNovel ? "novel" : "",
      title: "To the model as it was before this run",
    },
    element("strong", {}, verdict),
    text(` · odder than ${Math.floor(100 * share)}% of known samples`, "quiet"),
  );
}

export function questionScreen() {
  const { question } = store.state;
  const picture = tile({ ...question, image: question.image && large(question.image) });
  const id = element("span", { id: "asked", className: "quiet clipped" }, question.id);
  const caption = element(
    "figcaption",
    {},
    question.novelty !== null && noveltyCue(question.novelty),
    id,
  );
  return [
    element("figure", { id: "query" }, picture, caption),
    element(
      "section",
      { id: "neighbours" },
      element("h2", {}, "Nearest in the pool"),
      strip(question.neighbours),
    ),
  ];
}
