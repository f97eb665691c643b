// The URL holds every choice, and the page is drawn from it, so Back and Reload keep them.

const menus = [...document.querySelectorAll("select")];
const topMenus = [...document.querySelectorAll("nav select")];
const trialMenus = [...document.querySelectorAll("#trial select")];
const { headings, trials } = data(document.querySelector("#trials script"));

function choices() {
  return new URLSearchParams(location.search);
}

function addressAfter(change, section = location.hash) {
  const next = choices();
  change(next);
  return `?${next}${section}`;
}

function choose(change) {
  history.pushState(null, "", addressAfter(change));
  render();
}

function setMenus() {
  for (const menu of menus) {
    const options = [...menu.options];
    const chosen = options.find((option) => option.value === choices().get(menu.name));
    (chosen ?? options.find((option) => option.defaultSelected) ?? options[0]).selected = true;
  }
}

function showSetting() {
  for (const { name, value } of topMenus) {
    for (const card of document.querySelectorAll(`[data-${name}]`)) {
      card.toggleAttribute(`data-other-${name}`, card.dataset[name] !== value);
    }
  }
}

// A method that ignores the budget has none, and stands at every budget.
const isInSetting = ({ at }) => topMenus.every(({ name, value }) => [value, ""].includes(at[name]));
const isChosen = (trial) => isInSetting(trial) && trialMenus.every(({ name, value }) => trial.at[name] === value);

function showClasses() {
  for (const [index, box] of document.querySelectorAll("#classes details").entries()) {
    if (!box.open) continue;
    const { methods, rows } = data(box.querySelector("script"));
    drawTable(box.querySelector(".scroll"), `sort-${index}`, ["Class", ...methods], rows.map((cells) => ({ cells })));
  }
}

function showTrials() {
  const axes = trialMenus.map(({ name }) => name).toSorted((a, b) => (b === "method") - (a === "method"));
  const rows = trials.filter(isInSetting).map((trial) => ({
    cells: [...axes.map((axis) => trial.at[axis]), trial.status.replace("left out", "done"), ...trial.figures],
    open: addressAfter((next) => axes.forEach((axis) => next.set(axis, trial.at[axis])), "#trial"),
    isCurrent: isChosen(trial),
  }));
  const names = axes.map((axis) => trialMenus.find(({ name }) => name === axis).dataset.title);
  drawTable(document.querySelector("#trials .scroll"), "sort-trials", [...names, "Status", ...headings], rows);
}

const ABSENCES = {
  pending: "This trial is still to run.",
  failed: "This trial failed. Its error is under Record.",
  "left out": "The page is too large to hold this trial. couq report --seed shows it.",
  done: "This trial recorded no iterations and no classes.",
};

function showTrial() {
  const section = document.getElementById("trial");
  const index = trials.findIndex(isChosen);
  const source = section.querySelector(`script[data-trial="${index}"]`);
  const { chart, confusions } = source ? data(source) : {};
  const part = (name, content) => Object.assign(section.querySelector(name), { hidden: !content });

  part(".absent", !source).textContent = ABSENCES[trials[index]?.status] ?? "The run has no trial with these choices.";
  const figure = part(".iterations", chart);
  if (chart) {
    figure.querySelector("h3").textContent = chart.title;
    figure.querySelector("figcaption").textContent = chart.notes;
  }
  drawChart(figure, chart ?? { styles: [], panels: [] });
  const classes = part(".confusions", confusions);
  if (confusions) {
    drawTrialClasses(classes.querySelector(".table"), confusions);
    drawConfusions(classes.querySelector(".picture"), confusions);
  }
}

function render() {
  setMenus();
  showSetting();
  for (const [index, box] of folds.entries()) box.open = choices().has("toggle", index) !== openAtFirst[index];
  showClasses();
  showTrials();
  showTrial();
  highlight();
}

const folds = [...document.querySelectorAll("details")];
const openAtFirst = folds.map((box) => box.open);
for (const [index, box] of folds.entries()) {
  box.querySelector("summary").onclick = (event) => {
    event.preventDefault();
    choose((next) => (next.has("toggle", index) ? next.delete("toggle", index) : next.append("toggle", index)));
  };
}
for (const menu of menus) menu.onchange = () => choose((next) => next.set(menu.name, menu.value));
document.getElementById("trials").onclick = (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault(); // the browser would load the whole page again
  history.pushState(null, "", link.href);
  render();
  document.getElementById("trial").scrollIntoView();
};
addEventListener("popstate", render);
for (const figure of document.querySelectorAll(".chart")) drawChart(figure, data(figure.querySelector("script")));
render();
