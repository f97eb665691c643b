// Sortable tables, and the confusion matrix.

const MOST_ROWS = 500;
const collator = new Intl.Collator(undefined, { numeric: true });

const cellText = (value) => (value === null ? "–" : typeof value === "number" ? value.toFixed(1) : value);

// Rows are { cells, open? }. The URL holds the order under `key`: a heading, after "-" if falling.
function drawTable(box, key, headings, rows) {
  const order = choices().get(key) ?? "";
  const [column, sign] = [headings.indexOf(order.replace(/^-/, "")), order.startsWith("-") ? -1 : 1];
  const compare = (a, b) =>
    (a === null) - (b === null) || sign * (typeof a === "number" ? a - b : collator.compare(a, b));
  const sorted = column < 0 ? rows : rows.toSorted((a, b) => compare(a.cells[column], b.cells[column]));
  const kind = (index) => (rows.some(({ cells }) => typeof cells[index] === "number") ? "number" : "");
  const kinds = headings.map((_, index) => kind(index));

  const heading = (words, index) =>
    html("th", { scope: "col", class: kinds[index], "aria-sort": index !== column ? "none" : sign > 0 ? "ascending" : "descending" },
      Object.assign(html("button", { type: "button", id: `${key}-${index}` }, words), {
        onclick: () => choose((next) => next.set(key, index === column && sign > 0 ? `-${words}` : words)),
      }));
  const line = ({ cells: [name, ...rest], open, isCurrent }) =>
    html("tr", { "aria-current": Boolean(isCurrent) },
      html("th", { scope: "row" }, open ? html("a", { href: open }, name) : name),
      ...rest.map((value, index) => html("td", { class: kinds[index + 1] }, cellText(value))));
  const rest = `The first ${MOST_ROWS} of ${rows.length} rows. Sort to see others.`;
  const focused = box.contains(document.activeElement) && document.activeElement.id;
  box.replaceChildren(html("table", { class: "sortable" },
    html("caption", {}, rows.length > MOST_ROWS ? rest : ""),
    html("thead", {}, html("tr", {}, ...headings.map(heading))),
    html("tbody", {}, ...sorted.slice(0, MOST_ROWS).map(line))));
  if (focused) document.getElementById(focused).focus();
}

const samplesOf = (counts) => counts.reduce((sum, [, count]) => sum + count, 0);

function drawTrialClasses(box, { names, tasks, counts }) {
  const rows = counts.map((row, index) => {
    const share = (count) => (100 * count) / samplesOf(row);
    const [right, wrong] = [true, false].map((same) => row.filter(([other]) => (other === index) === same));
    const [worst] = wrong.toSorted((a, b) => b[1] - a[1]);
    const mistaken = worst ? [names[worst[0]], share(worst[1])] : [null, null];
    return { cells: [names[index], `${tasks[index]}`, `${samplesOf(row)}`, share(samplesOf(right)), ...mistaken] };
  });
  const headings = ["Class", "Task", "Samples", "Accuracy (%)", "Most often taken for", "Share (%)"];
  drawTable(box, "sort-classes", headings, rows.toSorted((a, b) => a.cells[3] - b.cells[3]));
}

function drawConfusions(box, { names, counts }) {
  const side = names.length > 40 ? 12 : 24;
  const short = (name) => ([...name].length > 20 ? `${[...name].slice(0, 19).join("")}…` : name);
  const edge = 10 + CHARACTER_WIDTH * Math.max(...names.map((name) => short(name).length));
  const middle = (index) => edge + side * (index + 0.5);
  const label = (name, attributes) => svg("text", { dy: 4, ...attributes }, short(name), svg("title", {}, name));
  const cells = counts.flatMap((row, actual) => row.map(([predicted, count]) => {
    const share = count / samplesOf(row);
    const words = `${names[actual]} taken for ${names[predicted]}: ${count} of ${samplesOf(row)}`;
    const place = { x: edge + side * predicted, y: edge + side * actual, width: side - 1, height: side - 1 };
    // The square root keeps a few mistakes visible beside the diagonal.
    const look = { class: actual === predicted ? "right" : "wrong", opacity: Math.sqrt(share) };
    return svg("rect", { ...place, ...look }, svg("title", {}, words));
  }));
  const [width, height] = [side * names.length, side * counts.length];
  box.replaceChildren(svg("svg", { class: "matrix", width: edge + width, height: edge + height, role: "img", "aria-label": "Confusion matrix" },
    svg("rect", { class: "ground", x: edge, y: edge, width, height }),
    ...counts.map((_, index) => label(names[index], { x: edge - 6, y: middle(index), "text-anchor": "end" })),
    ...names.map((name, index) => label(name, { transform: `translate(${middle(index)},${edge - 6}) rotate(-90)` })),
    ...cells));
}

