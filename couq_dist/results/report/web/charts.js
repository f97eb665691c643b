// Draws the charts that charts.py lays out.

const MARKERS = {
  o: "m-3,0a3,3 0 1 0 6,0a3,3 0 1 0-6,0",
  s: "m-2.7,-2.7h5.4v5.4h-5.4z",
  "^": "m0,-4l3.8,6.6h-7.6z",
  D: "m0,-3.8l3.8,3.8l-3.8,3.8l-3.8,-3.8z",
  v: "m0,4l3.8,-6.6h-7.6z",
  P: "m-1.3,-4h2.6v2.7h2.7v2.6h-2.7v2.7h-2.6v-2.7h-2.7v-2.6h2.7z",
  X: "m-2,-3.8l2,2l2,-2l1.8,1.8l-2,2l2,2l-1.8,1.8l-2,-2l-2,2l-1.8,-1.8l2,-2l-2,-2z",
};
const EDGE = { left: 52, right: 12, top: 8 };
const tooltip = document.getElementById("tooltip");
const CHARACTER_WIDTH = 7.5;

const scale = ([low, high], from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);

// The stretches of a series between its gaps, as indices.
function stretches(values) {
  const found = [[]];
  values.forEach((value, index) => (value === null ? found.push([]) : found.at(-1).push(index)));
  return found.filter((stretch) => stretch.length);
}

function stroke(style, lines, points) {
  const dashes = style.dash.map((length) => 2 * length).join(" ");
  const marks = style.marker ? points.map((point) => `M${point}${MARKERS[style.marker]}`) : [];
  return [
    svg("path", { class: "line", d: lines.map((line) => `M${line.join("L")}`).join(""), "stroke-dasharray": dashes }),
    svg("path", { class: "marker", d: marks.join("") }),
  ];
}

const key = (style) =>
  svg("svg", { class: "key", width: 28, height: 10, color: style.colour }, ...stroke(style, [["0,5", "28,5"]], ["14,5"]));

function drawSeries(series, style, xs, y) {
  // A lone point gets a little width, or its band and its dashed line would not show.
  const trace = (values, stretch) =>
    stretch.length > 1
      ? stretch.map((i) => `${xs[i]},${y(values[i])}`)
      : [-6, 6].map((shift) => `${xs[stretch[0]] + shift},${y(values[stretch[0]])}`);
  const parts = stretches(series.values);
  const bands = series.bands.map(([low, high]) => {
    const outlines = parts.map((part) => [...trace(low, part), ...trace(high, part).reverse()]);
    return svg("path", { class: "band", d: outlines.map((outline) => `M${outline.join("L")}z`).join("") });
  });
  const points = parts.flat().map((i) => `${xs[i]},${y(series.values[i])}`);
  const lines = parts.map((part) => trace(series.values, part));
  return svg("g", { class: "series", color: style.colour, "data-name": series.name }, ...bands, ...stroke(style, lines, points));
}

// The ticks whose labels have room, from the left.
function roomy(ticks, x) {
  let taken = -Infinity;
  return ticks.filter(([at, words]) => {
    const half = (CHARACTER_WIDTH * words.length) / 2;
    if (x(at) - half < taken + 8) return false;
    taken = x(at) + half;
    return true;
  });
}

function drawPanel(plot, panel, styles) {
  const { width, height } = plot.getBoundingClientRect();
  const [right, bottom] = [width - EDGE.right, height - (panel.x.label ? 42 : 22)];
  const x = scale(panel.x.limits, EDGE.left, right);
  const y = scale(panel.y.limits, bottom, EDGE.top);
  const xs = panel.positions.map(x);
  const text = (words, attributes) => svg("text", { "text-anchor": "middle", ...attributes }, words);
  const cursor = svg("line", { class: "cursor", y1: EDGE.top, y2: bottom, visibility: "hidden" });
  const area = `0 ${EDGE.top} ${width} ${bottom - EDGE.top}`;
  plot.replaceChildren(
    ...panel.y.ticks.flatMap(([at, words]) => [
      svg("line", { class: "grid", x1: EDGE.left, x2: right, y1: y(at), y2: y(at) }),
      text(words, { class: "y-tick", x: EDGE.left - 7, y: y(at), dy: 4, "text-anchor": "end" }),
    ]),
    ...roomy(panel.x.ticks, x).map(([at, words]) => text(words, { class: "x-tick", x: x(at), y: bottom + 17 })),
    text(panel.x.label, { x: (EDGE.left + right) / 2, y: height - 6 }),
    text(panel.y.label, { transform: `translate(12,${(EDGE.top + bottom) / 2}) rotate(-90)` }),
    cursor,
    svg("svg", { y: EDGE.top, width, height: bottom - EDGE.top, viewBox: area },
      ...panel.series.toReversed().map((series) => drawSeries(series, styles.get(series.name), xs, y))),
  );

  plot.onpointermove = (event) => {
    const corner = plot.getBoundingClientRect();
    const distance = (i) => (panel.position_names[i] ? Math.abs(xs[i] + corner.x - event.clientX) : Infinity);
    const index = [...xs.keys()].reduce((best, i) => (distance(i) < distance(best) ? i : best));
    const away = (series) => Math.abs(y(series.values[index]) + corner.y - event.clientY);
    const nearest = panel.series
      .filter((series) => series.values[index] !== null)
      .sort((a, b) => away(a) - away(b))
      .slice(0, 8)
      .sort((a, b) => b.values[index] - a.values[index]);
    fill(cursor, { x1: xs[index], x2: xs[index], visibility: "visible" }, []);
    showTooltip(event, panel.position_names[index], nearest.map((series) =>
      html("div", {}, key(styles.get(series.name)), series.name, html("b", {}, +series.values[index].toPrecision(4)))));
  };
  plot.onpointerleave = () => {
    cursor.setAttribute("visibility", "hidden");
    tooltip.hidden = true;
  };
}

function showTooltip({ clientX, clientY }, title, rows) {
  tooltip.replaceChildren(html("small", {}, title), ...rows);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  tooltip.style.left = `${Math.max(0, clientX + width + 32 > innerWidth ? clientX - width - 16 : clientX + 16)}px`;
  tooltip.style.top = `${Math.max(0, Math.min(clientY - height / 2, innerHeight - height))}px`;
}

// Lights the pinned names and the one pointed at, in every chart that has them.
function highlight(pointed) {
  const pinned = new Set(choices().getAll("pin"));
  for (const figure of document.querySelectorAll("figure:has(.panels)")) {
    for (const series of figure.querySelectorAll(".series")) {
      series.classList.toggle("lit", pinned.has(series.dataset.name) || series.dataset.name === pointed);
    }
    figure.classList.toggle("focused", figure.querySelector(".lit") !== null);
    for (const button of figure.querySelectorAll(".legend button")) button.ariaPressed = pinned.has(button.textContent);
  }
}

const painters = new WeakMap();
const resizes = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) if (contentRect.width) painters.get(target)();
  highlight();
});

function drawChart(figure, chart) {
  const styles = new Map(chart.styles);
  figure.querySelector(".legend").replaceChildren(...chart.styles.map(([name, style]) =>
    Object.assign(html("button", { type: "button" }, key(style), name), {
      onpointerenter: () => highlight(name),
      onpointerleave: () => highlight(),
      onclick: () => choose((next) => (next.has("pin", name) ? next.delete("pin", name) : next.append("pin", name))),
    })));
  const panels = figure.querySelector(".panels");
  for (const old of panels.children) resizes.unobserve(old);
  panels.replaceChildren(...chart.panels.map((panel) => {
    const plot = svg("svg", { class: "plot", role: "img", "aria-label": `${chart.title}: ${panel.title}` });
    const box = html("div", {}, html("h4", {}, panel.title), plot);
    painters.set(box, () => drawPanel(plot, panel, styles));
    resizes.observe(box);
    return box;
  }));
}

