// Draws the state that the server sends, and sends back answers. Names and ids come from users'
// files, so they only ever become text nodes and attributes, never markup.

const $ = (id) => document.getElementById(id);
const field = $("name");

let state;
let busy = false;
let stopping = false; // the review is open although questions remain
let keying = false; // the field holds digits of a class's key, not a name
let picked = 0; // the place among the choices that the arrow keys moved to

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const text = (content, className = "") => element("span", { className }, content);
const newMark = (known) => known?.is_new && text("new", "new");
const classNamed = (name) => state.classes.find((known) => known.name === name);

function tile({ id, image }) {
  const words = element("div", { className: "tile" }, id);
  if (!image) return words;
  const onerror = ({ target }) => target.replaceWith(words);
  return element("img", { className: "tile", src: image, alt: id, title: id, onerror });
}

const strip = (samples) => element("div", { className: "strip" }, ...samples.map(tile));

// Talking to the server

async function send(action, body) {
  if (busy) return; // an answer typed ahead would go to an image that nobody has seen
  setBusy(true);
  try {
    const post = body && { method: "POST", body: JSON.stringify({ turn: state.turn, ...body }) };
    const response = await fetch(action, post);
    if (!response.ok && response.status !== 409) return complain(await response.text());
    const reply = await response.json();
    complain(response.ok ? "" : "Another tab has moved on. This is the current question.");
    if (reply.similar) confirmName(body.name, reply.similar);
    else await show(reply);
  } catch {
    complain("couq has stopped. Your answers are saved: run the same command again to go on.");
  } finally {
    setBusy(false);
  }
}

function setBusy(value) {
  busy = value;
  document.body.classList.toggle("busy", value);
}

function complain(message) {
  $("trouble").textContent = message;
  $("trouble").hidden = !message;
}

const answer = (name, confirmed = false) =>
  send("answer", { row: state.question.row, name, confirmed });
const reopen = ({ row }) => send("undo", { row });
const undo = () => state.answers.length && reopen(state.answers.at(-1));

// Drawing

async function show(next) {
  // The old question stays until the new image can take its place.
  if (next.question?.image) {
    await Object.assign(new Image(), { src: next.question.image }).decode().catch(() => {});
  }
  state = next;
  stopping = false;
  draw();
}

function draw() {
  const { question, answers, budget } = state;
  const asking = Boolean(question) && !stopping;
  $("pool").textContent = `${state.pool} · ${count(state.pool_size.toLocaleString(), "sample")}`;
  $("budget").textContent = `${budget - answers.length} of ${count(budget, "label")} left`;
  Object.assign($("progress"), { max: budget, value: answers.length });
  $("asking").hidden = !asking;
  $("review").hidden = asking;
  if (asking) drawQuestion();
  else drawReview();
}

function drawQuestion() {
  const { question, answers, classes } = state;
  const caption = element("figcaption", { className: "quiet clipped" }, question.id);
  $("query").replaceChildren(tile(question), caption);
  $("neighbours").replaceChildren(...question.neighbours.map(tile));
  $("classes").replaceChildren(...classes.map(classButton));
  const last = answers.at(-1);
  $("last").textContent = last
    ? `Saved: ${last.id} ${last.name === null ? "was skipped" : `is ${last.name}`}`
    : "Each answer is saved as you give it. Close the page whenever you like.";
  $("undo").disabled = !last;
  $("stop").hidden = !last;
  clearField();
}

function classButton(known) {
  const [example] = known.examples;
  return element(
    "button",
    {
      title: known.name,
      onclick: () => answer(known.name),
      onpointermove: () => drawCandidates(known),
      onpointerleave: () => drawChoice(),
      onfocus: () => drawCandidates(known),
    },
    element("kbd", {}, known.key),
    example?.image && Object.assign(tile(example), { alt: "", loading: "lazy" }),
    text(known.name, "clipped"),
    newMark(known),
  );
}

function drawCandidates(pointedAt) {
  const subject = `${state.turn} ${pointedAt?.key}`;
  if ($("candidates").dataset.subject === subject) return;
  $("candidates").dataset.subject = subject;
  const { likeliest, nearest_new } = state.question;
  const rows = [["Likeliest known class", classNamed(likeliest)]];
  if (pointedAt && pointedAt.name !== likeliest) rows.push(["Compare with", pointedAt]);
  else rows.push(["Nearest class that you added", classNamed(nearest_new)]);
  const section = ([title, known]) => {
    const name = element("strong", { className: "clipped" }, known.name);
    const heading = element("h2", {}, title, element("kbd", {}, known.key), name);
    return element("section", {}, heading, strip(known.examples));
  };
  $("candidates").replaceChildren(...rows.filter(([, known]) => known).map(section));
}

function drawReview() {
  const groups = Map.groupBy(state.answers, ({ name }) => name);
  const section = ([name, samples]) => {
    const heading = element("h2", {}, element("strong", {}, name ?? "Skipped"), " ");
    heading.append(newMark(classNamed(name)) || "");
    const button = (sample) => element("button", { onclick: () => reopen(sample) }, tile(sample));
    return element("section", {}, heading, element("div", {}, ...samples.map(button)));
  };
  const added = ([name]) => Number(Boolean(classNamed(name)?.is_new));
  $("answers").replaceChildren(...[...groups].sort((a, b) => added(b) - added(a)).map(section));
  $("review").querySelector("h1").textContent = stopping
    ? `${count(state.answers.length, "answer")} so far`
    : "That was the last question";
  $("back").replaceChildren(element("kbd", {}, "←"), stopping ? "Keep labelling" : "Undo");
  document.activeElement.blur();
}

// The name field

// What Enter can mean, best first: classes that the text begins or is part of, then a new class.
function choices() {
  const typed = field.value.trim();
  if (!typed) return [];
  const lower = typed.toLowerCase();
  const rank = ({ name, key }) => {
    if (keying) return [key === typed, key.startsWith(typed)].indexOf(true);
    const known = name.toLowerCase();
    return [name === typed, known.startsWith(lower), known.includes(lower)].indexOf(true);
  };
  const found = state.classes.filter((known) => rank(known) >= 0).sort((a, b) => rank(a) - rank(b));
  if (classNamed(typed)) return found;
  const fresh = { name: typed };
  // "Crop" is more likely a new class than a way to ask for "AnnualCrop".
  const completes = found.length && rank(found[0]) <= (keying ? 0 : 1);
  return completes ? [...found, fresh] : [fresh, ...found];
}

const choice = () => choices().at(picked);

function drawChoice() {
  const [all, chosen] = [choices(), choice()];
  state.classes.forEach((known, index) => {
    const button = $("classes").children[index];
    button.classList.toggle("unmatched", all.length > 0 && !all.includes(known));
    button.classList.toggle("chosen", known === chosen);
    if (known === chosen) button.scrollIntoView({ block: "nearest" });
  });
  const action = !chosen ? "Label" : chosen.key ? chosen.name : `New class “${chosen.name}”`;
  $("accept").firstChild.textContent = action;
  $("accept").disabled = !chosen;
  $("others").hidden = all.length < 2;
  const next = all.at((picked + 1) % all.length);
  $("others").lastChild.textContent = next?.key ? next.name : "New class";
  drawCandidates(chosen?.key ? chosen : undefined);
}

function nextChoice(step) {
  picked = (picked + step) % (choices().length || 1);
  drawChoice();
  field.focus();
}

function clearField() {
  field.value = "";
  field.blur();
  [keying, picked] = [false, 0];
  drawChoice();
}

field.oninput = () => {
  picked = 0;
  keying &&= /^\d+$/.test(field.value);
  const keyed = keying ? choices().filter((known) => known.key) : [];
  if (keyed.length === 1 && keyed[0].key === field.value) answer(keyed[0].name);
  drawChoice();
};

function confirmName(name, similar) {
  const dialog = $("similar");
  const option = (label, className, onclick) => element("button", { className, onclick }, label);
  $("similar-title").textContent = `“${name}” is close to a class that you already have`;
  dialog.querySelector("form").replaceChildren(
    ...similar.flatMap((known, index) => [
      strip(classNamed(known).examples),
      option(`Use “${known}”`, index ? "" : "primary", () => answer(known)),
    ]),
    option(`Add “${name}” as a new class`, "", () => answer(name, true)),
  );
  dialog.showModal();
}

// Buttons and keys

function setStopping(value) {
  stopping = value;
  draw();
}

$("naming").onsubmit = (event) => {
  event.preventDefault();
  if (choice()) answer(choice().name);
};
$("others").onclick = () => nextChoice(1);
$("skip").onclick = () => answer(null);
$("undo").onclick = undo;
$("stop").onclick = () => setStopping(true);
$("back").onclick = () => (stopping ? setStopping(false) : undo());
$("finishing").onsubmit = (event) => (busy ? event.preventDefault() : setBusy(true));

document.onkeydown = (event) => {
  const { key, target } = event;
  if (!state || $("similar").open || event.isComposing) return;
  const shortcut = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  const reviewing = $("asking").hidden;
  const editing = !reviewing && field.value !== "";
  let action;
  if (shortcut) {
    if (key === "z" && !editing) action = () => $(reviewing ? "back" : "undo").click();
  } else if (reviewing) {
    if (key === "ArrowLeft") action = () => $("back").click();
    if (key === "Enter" && target === document.body) action = () => $("finish").click();
  } else if (key === "Escape") action = clearField;
  else if (editing && key === "ArrowDown") action = () => nextChoice(1);
  else if (editing && key === "ArrowUp") action = () => nextChoice(-1);
  else if (!editing && key === "ArrowLeft") action = undo;
  else if (!editing && key === "ArrowRight") action = () => answer(null);
  else if (/^\S$/u.test(key)) {
    if (busy || (event.repeat && !editing)) return event.preventDefault();
    if (target !== field) keying = !editing;
    field.focus(); // the character then lands in the field
  }
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action();
};

send("state");
