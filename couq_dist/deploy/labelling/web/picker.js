// The name field and the five cards. They serve every screen.
//
// Typing only ever fills the field. Enter records what was typed, or the class that the arrow keys
// have moved to. A card's key records that card.

import { answer, hasSeen } from "./actions.js";
import { drawList, drawRunnersUp, highlightChip } from "./chips.js";
import { $, badge, breakable, button, count, element, key, strip } from "./dom.js";
import { resolveDoubt } from "./doubt.js";
import { named, search } from "./search.js";
import { follow, probabilities, store, subject } from "./store.js";

// No name holds a function key. F1 to F5 would label an image for someone who wants help or a reload.
export const CARD_KEYS = ["F6", "F7", "F8", "F9", "F10"];

export const field = $("name");
let offered = []; // the classes that match the text, or else all of them, the likeliest first
let highlighted = -1; // a place among them

const typed = () => field.value.trim().normalize();

export async function choose(name) {
  if (!subject().length) return;
  if (!hasSeen()) return field.select(); // the next name then replaces this one
  field.value = ""; // now, so that what is typed while the reply is on its way stays whole
  const doubt = await answer(name);
  if (!doubt) return;
  setText(name);
  resolveDoubt(name, doubt, () => setText(""));
}

export const chooseCard = (place) => offered[place] && choose(offered[place].name);

export function setText(value) {
  field.value = value;
  drawOffer();
  field.focus();
}

export function moveHighlight(step) {
  highlighted = Math.max(-1, Math.min(highlighted + step, offered.length - 1));
  drawHighlight();
  field.focus();
}

export const isEditing = () => field.value !== "" || highlighted >= 0;

// What Enter would record.
function intended() {
  // A class that the selection alone makes up is being renamed, if only in case.
  const stays = ({ isNew, rows }) => !isNew || !rows.every((row) => store.selected.has(row));
  const known = offered[highlighted] ?? named([...store.classes.values()].filter(stays), typed());
  return known?.name ?? typed();
}

function drawOffer() {
  const [chances, hasSubject] = [probabilities(), subject().length > 0];
  const likeliest = [...chances.keys()].map((name) => store.classes.get(name)).filter(Boolean);
  offered = !hasSubject ? [] : typed() ? search([...store.classes.values()], typed()) : likeliest;
  highlighted = -1;
  const cards = offered
    .slice(0, CARD_KEYS.length)
    .map((known, place) => card(known, CARD_KEYS[place], chances.get(known.name)));
  const excuse = !hasSubject
    ? "Click pictures to select them, and then give their class here. Shift selects a range."
    : typed() && "No class has that in its name.";
  $("cards").replaceChildren(
    ...(cards.length ? cards : [element("p", { className: "quiet" }, excuse)]),
  );
  const matches = typed() ? new Set(offered.map(({ name }) => name)) : store.classes;
  drawRunnersUp(typed() ? [] : offered.slice(CARD_KEYS.length), choose);
  drawList(matches, choose);
  $("classes").classList.toggle("idle", !hasSubject);
  drawHighlight();
}

function card(known, keyName, chance) {
  const percent = chance < 0.01 ? "<1%" : chance > 0.99 ? ">99%" : `${Math.round(100 * chance)}%`;
  const bar = element("span", { className: "bar", style: `--share: ${100 * chance}%` });
  const odds = chance === undefined ? [] : [bar, percent];
  const choice = button(
    "once",
    () => choose(known.name),
    key(keyName),
    element("strong", { title: known.name }, ...breakable(known.name)),
    element("span", { className: "odds quiet" }, ...odds, badge(known)),
  );
  return element("div", { className: "card" }, choice, strip(known.examples));
}

function drawHighlight() {
  const [known, name] = [offered[highlighted], intended()];
  [...$("cards").children].forEach((card, at) =>
    card.classList.toggle("chosen", at === highlighted),
  );
  highlightChip(highlighted >= CARD_KEYS.length ? known : undefined);
  const action = store.classes.has(name) ? name : `New class “${name}”`;
  $("accept").firstChild.textContent = name ? action : "Label";
  $("accept").disabled = !name;
}

follow(["state", "screen", "selected"], () => {
  const { length } = subject();
  field.disabled = !length;
  const selection = length
    ? `The class of ${count(length, "selected sample")}`
    : "Nothing is selected";
  field.placeholder = store.screen === "label" ? "Find a class, or name a new one" : selection;
  if (!length) field.value = "";
  drawOffer();
});
follow(["state", "screen"], () => field.focus());
follow(["screen"], () => setText(""));
follow(["suggested", "trouble"], () => store.state && drawOffer());

field.oninput = drawOffer;
$("naming").onsubmit = (event) => {
  event.preventDefault();
  if (intended()) choose(intended());
};
