// Requests to couq. A failure becomes advice that holds whatever has happened to the run.

import { store, update } from "./store.js";

const GONE =
  "couq no longer answers at this address. Your answers are saved. Look at its terminal: " +
  "a finished run shows its summary there, and a new run a new address. " +
  "If it was stopped, run the same command again.";

// Gives { reply }, { current } if this tab is out of date, or {} after a failure.
export async function request(path, move) {
  const post = move && {
    method: "POST",
    body: JSON.stringify({ turn: store.state.turn, ...move }),
  };
  try {
    const response = await fetch(path, post);
    if (response.ok) return { reply: await response.json() };
    if (response.status === 409) return { current: await response.json() };
    update({ trouble: await response.text() });
  } catch {
    update({ trouble: GONE });
  }
  return {};
}
