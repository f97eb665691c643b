// Everything that a person can do.

import { count, large } from "./dom.js";
import { request } from "./server.js";
import { store, subject, update } from "./store.js";

// Nobody reacts faster, so a press that comes sooner was meant for what was shown before.
const REACTION_MS = 250;
const STALE =
  "Another tab has changed the answers, so nothing was done. This is how they stand now.";

let shownAt = 0;
let pending = Promise.resolve();

export function justShown() {
  shownAt = performance.now();
}

// Whether the person can have seen what they are deciding about.
export function hasSeen() {
  const hurried = store.busy || performance.now() - shownAt < REACTION_MS;
  update({ hurried });
  return !hurried;
}

// One move at a time. `handle` gets the reply.
function send(path, move, handle = showState) {
  update({ busy: true, trouble: "" });
  pending = request(path, move)
    .then(async ({ reply, current }) => {
      if (current) await showState(current, { notice: "", trouble: STALE });
      return reply && handle(reply);
    })
    .finally(() => update({ busy: false }));
  return pending;
}

async function showState(state, changes = {}) {
  const { question } = state;
  // The old question stays until the new image can take its place.
  if (question?.image) {
    await Object.assign(new Image(), { src: large(question.image) })
      .decode()
      .catch(() => {});
  }
  let { screen } = store;
  if (!question && screen === "label") screen = "review";
  if (question && !store.state?.question) screen = "label";
  update({ state, screen, selected: new Set(), notice: describe(state), ...changes });
  justShown();
}

function describe({ answers }) {
  if (!store.state) return "Each answer is saved as you give it.";
  const before = new Map(store.state.answers.map((answer) => [answer.row, answer]));
  const changed = answers.filter(({ row, name }) => before.get(row)?.name !== name);
  answers.forEach(({ row }) => before.delete(row));
  const which = (samples) => (samples.length > 1 ? count(samples.length, "sample") : samples[0].id);
  if (before.size) return `Taken back: ${which([...before.values()])}`;
  if (!changed.length) return "";
  const names = new Set(changed.map(({ name }) => name ?? "Skipped"));
  return `Saved: ${[...names].join(", ")} · ${which(changed)}`;
}

export async function start() {
  store.run = (await request("run")).reply;
  if (store.run) await send("state");
}

// A name of null skips. Gives the server's doubt about a new name, if it has one.
export const answer = (name, { rows = subject(), confirmed = false } = {}) =>
  send("answer", { rows, name, confirmed }, (reply) => reply.doubt ?? showState(reply));

// These wait their turn, since a slip is often taken back before its reply has come.
async function travel(path, isPossible) {
  if (!store.state) return;
  while (store.busy) await pending;
  if (store.state[isPossible]) await send(path, {});
}
export const undo = () => travel("undo", "canUndo");
export const redo = () => travel("redo", "canRedo");

export function open(screen) {
  if (store.busy || !store.state || (screen === "label" && !store.state.question)) return;
  const show = (changes) => {
    update({ screen, selected: new Set(), hurried: false, ...changes });
    justShown();
  };
  if (screen === "result") send("result", {}, (result) => show({ result }));
  else show();
}

export async function select(rows) {
  const selected = new Set(rows);
  update({ selected, suggested: [] });
  if (!selected.size) return;
  const { reply, current } = await request("suggestions", { rows: [...selected] });
  if (store.selected !== selected) return;
  if (current) await showState(current, { notice: "", trouble: STALE });
  if (reply) update({ suggested: reply });
}

export function askMore() {
  if (hasSeen()) send("more", {});
}

export function finish() {
  if (!hasSeen()) return;
  send("finish", {}, ({ summary }) => {
    const page = new DOMParser().parseFromString(summary, "text/html");
    listeners.abort();
    document.documentElement.replaceWith(page.documentElement);
    return new Promise(() => {}); // nothing is left to draw on
  });
}

// Listeners on the document, which end with the run.
const listeners = new AbortController();
export const listen = (type, listener, options) =>
  document.addEventListener(type, listener, { ...options, signal: listeners.signal });
