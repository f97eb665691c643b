// Loads the next question's pictures while the person looks at this one.

import { RUNNERS_UP } from "./chips.js";
import { large } from "./dom.js";
import { CARD_KEYS } from "./picker.js";
import { follow, store } from "./store.js";

const AFTER_MS = 100; // by when this question's own pictures have come

let timer;
const kept = []; // the browser may drop an image that nothing refers to

async function preload() {
  const [question] = await (await fetch("upcoming")).json();
  if (!question?.image) return;
  const examples = question.probabilities
    .slice(0, CARD_KEYS.length + RUNNERS_UP)
    .map(([name]) => store.classes.get(name)?.examples ?? [])
    .flatMap((examples, place) => (place < CARD_KEYS.length ? examples : examples.slice(0, 1)));
  const sources = [
    large(question.image),
    ...[...question.neighbours, ...examples].map(({ image }) => image),
  ];
  kept.splice(
    0,
    Infinity,
    ...sources.filter(Boolean).map((src) => Object.assign(new Image(), { src })),
  );
}

follow(["state"], () => {
  clearTimeout(timer);
  // A failure needs no word here: the next move reports it.
  if (store.state.question) timer = setTimeout(() => preload().catch(() => {}), AFTER_MS);
});
