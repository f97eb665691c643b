// Puts the page together: the header, the footer, and the screen that is open.

import { listen, open, redo, start, undo } from "./actions.js";
import { $, count } from "./dom.js";
import { CARD_CHORD } from "./keys.js";
import { choose } from "./picker.js";
import "./preload.js";
import { questionScreen } from "./question.js";
import { resultScreen } from "./result.js";
import { reviewScreen } from "./review.js";
import { follow, labelsUsed, store, subject } from "./store.js";

const SCREENS = { label: questionScreen, review: reviewScreen, result: resultScreen };
const HURRIED = "Not recorded: that came before you could see this. Press again if you mean it.";
const HINT = `Space or a click enlarges · ${CARD_CHORD}+6…0 stand for F6…F10`;

follow(["state", "screen", "result"], () => {
  const { run, state, screen } = store;
  const scrolled = $("screen").className === screen ? $("screen").scrollTop : 0;
  document.querySelector("main").hidden = false;
  $("screen").className = screen;
  $("screen").replaceChildren(...SCREENS[screen]());
  $("screen").scrollTop = scrolled;

  for (const name in SCREENS) $(`to-${name}`).ariaCurrent = name === screen;
  $("to-label").disabled = !state.question;
  $("pool").textContent = `${run.pool} · ${count(run.poolSize, "sample")}`;
  const left = run.budget - labelsUsed();
  $("budget").textContent =
    left < 0
      ? `${count(labelsUsed(), "label")}, ${-left} past the budget`
      : `${left} of ${count(run.budget, "label")} left`;
  Object.assign($("progress"), { max: run.budget, value: labelsUsed() });
  $("undo").lastChild.textContent = screen === "label" ? "←" : "Ctrl Z";
  $("skip").lastChild.hidden = screen !== "label";
  $("undo").disabled = !state.canUndo;
  $("redo").disabled = !state.canRedo;
});

follow(["state", "screen", "selected"], () => ($("skip").disabled = !subject().length));
follow(["busy"], () => document.body.classList.toggle("busy", store.busy));
follow(["notice"], () => ($("notice").textContent = store.notice));
follow(["hurried", "screen", "state"], () => {
  $("hint").textContent = store.hurried ? HURRIED : store.screen === "label" ? HINT : "";
  $("hint").className = store.hurried ? "warning" : "quiet";
});
follow(["trouble"], () =>
  Object.assign($("trouble"), { textContent: store.trouble, hidden: !store.trouble }),
);

for (const name in SCREENS) $(`to-${name}`).onclick = () => open(name);
$("undo").onclick = undo;
$("redo").onclick = redo;
$("skip").onclick = () => choose(null);

// The second click of a double click would land on whatever has taken the button's place.
listen(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest(".once")) return;
    event.stopPropagation();
    event.preventDefault();
  },
  { capture: true },
);
// A button that kept the focus after a click would take a spare Enter for a second one.
listen("mousedown", (event) => void (event.target.closest("button") && event.preventDefault()));

start();
