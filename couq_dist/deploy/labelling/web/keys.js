// The keyboard. No key that can be part of a name does anything but type.

import { listen, open, redo, select, undo } from "./actions.js";
import {
  CARD_KEYS,
  choose,
  chooseCard,
  field,
  isEditing,
  moveHighlight,
  setText,
} from "./picker.js";
import { store } from "./store.js";
import { zoom } from "./zoom.js";

// For keyboards whose function keys need Fn. On a Mac, Option and a digit type a character.
const isMac = navigator.platform.startsWith("Mac");
export const CARD_CHORD = isMac ? "Ctrl" : "Alt";
const CARD_DIGITS = ["Digit6", "Digit7", "Digit8", "Digit9", "Digit0"];

function escape() {
  if (isEditing()) setText("");
  else if (store.selected.size) select([]);
  else open(store.screen === "review" ? "label" : "review");
}

function actionFor({ key, code, target, altKey, ctrlKey, metaKey, shiftKey }) {
  const isChord = isMac ? ctrlKey : altKey && !ctrlKey; // AltGr is Ctrl and Alt
  const card = isChord ? CARD_DIGITS.indexOf(code) : CARD_KEYS.indexOf(key);
  if (card >= 0) return () => chooseCard(card);
  if (altKey) return undefined;
  if (ctrlKey || metaKey) {
    if (key === "Enter") return () => open("result");
    return field.value ? undefined : { z: shiftKey ? redo : undo, y: redo }[key.toLowerCase()];
  }
  if (key === "Escape") return escape;
  if (key === "ArrowDown" && !field.disabled) return () => moveHighlight(1);
  if (key === "ArrowUp" && !field.disabled) return () => moveHighlight(-1);
  if (isEditing() || store.screen !== "label") return undefined;
  if (key === "ArrowLeft") return undo;
  if (key === "ArrowRight") return () => choose(null);
  const { question } = store.state;
  if (key === " " && !target.matches("button")) return () => question.image && zoom(question);
}

listen("keydown", (event) => {
  const { key, repeat, ctrlKey, metaKey } = event;
  if (repeat && key === "Enter") return event.preventDefault();
  if (!store.state || document.querySelector("dialog[open]") || event.isComposing) return;
  const action = actionFor(event);
  if (action) {
    event.preventDefault();
    if (!repeat || key === "ArrowDown" || key === "ArrowUp") action();
  } else if (/^\S$/u.test(key) && !metaKey && (!ctrlKey || event.altKey)) {
    field.focus(); // the character then lands in the field
  }
});
