// Draws the figures that the page holds as JSON, in the colours of the reader's theme.

const all = (selector) => [...document.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

const AXES = ["xaxis", "yaxis"];

let data = { figures: {}, slider: null };
let logView = false; // whether the ROC chart shows false positives on a log scale
let zoom = null; // the stretch of the timeline that the reader has chosen
const zooms = {}; // of the other figures, by name: the range that was chosen on each scale
const hiddenLines = {}; // by chart
let isTouch = false; // whether the last pointer was a finger

const onTimeline = (chart) => chart.closest("#timeline") !== null;

function figureName(chart) {
  const name = chart.id.replace("chart-", "");
  return name === "roc" && logView ? "roc-log" : name;
}

function themed(layout) {
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(name).trim();
  const axis = { gridcolor: colour("--line"), linecolor: colour("--line") };
  const template = {
    font: { family: style.fontFamily, size: 12, color: colour("--soft") },
    paper_bgcolor: colour("--card"),
    plot_bgcolor: colour("--card"),
    hoverlabel: { bgcolor: colour("--card"), font: { color: colour("--ink") } },
    xaxis: axis,
    yaxis: axis,
  };
  // On a touch screen a drag must scroll the page.
  const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";
  return { ...layout, dragmode, template: { layout: template } };
}

const lineName = (trace) => trace.meta ?? trace.legendgroup ?? trace.name;

// Fresh data may bring another scale, on which the old range would mean something else.
const scaleName = (layout, axis) => [axis, layout[axis].type, layout[axis].title.text].join();

// The page keeps the reader's view itself, as Plotly forgets it when a figure's own ranges change.
async function draw(chart) {
  const name = figureName(chart);
  const { data: traces, layout } = structuredClone(data.figures[name]); // Plotly writes into them
  const isNew = !chart.data;
  Object.assign(traces.at(-1), markerAt(name));
  for (const trace of traces) {
    if (hiddenLines[chart.id]?.includes(lineName(trace))) trace.visible = "legendonly";
  }
  if (onTimeline(chart) && zoom) layout.xaxis.range = [...zoom];
  for (const axis of AXES) {
    const range = zooms[name]?.[scaleName(layout, axis)];
    if (range) layout[axis].range = [...range];
  }
  Object.assign(layout, { width: chart.clientWidth, height: chart.clientHeight });
  const config = { displayModeBar: false, showTips: false, doubleClick: false };
  if (isNew) chart.replaceChildren(); // the words for a reader without JavaScript
  await Plotly.react(chart, traces, themed(layout), config);
  if (isNew) {
    chart.on("plotly_relayout", (change) => keepZoom(chart, change));
    // One tap comes as a touch and then as a click, which Plotly takes for a double click.
    chart.on("plotly_doubleclick", () => isTouch || resetZoom(chart));
    chart.on("plotly_clickannotation", ({ annotation }) => byId(annotation.name)?.scrollIntoView());
    chart.on("plotly_restyle", () => keepHiddenLines(chart));
  }
}

function keepZoom(chart, change) {
  const name = figureName(chart);
  for (const axis of AXES) {
    if (!Object.keys(change).some((key) => key.startsWith(`${axis}.range`))) continue;
    const range = [...chart.layout[axis].range];
    if (onTimeline(chart)) zoomTimeline(range);
    else (zooms[name] ??= {})[scaleName(data.figures[name].layout, axis)] = range;
  }
}

function resetZoom(chart) {
  if (onTimeline(chart)) return zoomTimeline(null);
  delete zooms[figureName(chart)];
  draw(chart);
}

function keepHiddenLines(chart) {
  hiddenLines[chart.id] = chart.data.filter((it) => it.visible === "legendonly").map(lineName);
}

function zoomTimeline(range) {
  zoom = range;
  showChoices();
  all("#timeline .chart").forEach(draw);
}

// Moves each end of the timeline by a share of what it shows, and keeps within the whole.
function moveTimeline(shares) {
  const chart = all("#timeline .chart")[0];
  if (!chart) return;
  const axis = chart._fullLayout.xaxis;
  const [first, last] = data.figures[figureName(chart)].layout.xaxis.range.map((x) => axis.r2l(x));
  const [from, to] = axis.range.map((x) => axis.r2l(x));
  const length = (to - from) * (1 + shares[1] - shares[0]);
  const start = Math.max(first, Math.min(from + shares[0] * (to - from), last - length));
  zoomTimeline(length < 0.999 * (last - first) ? [axis.l2r(start), axis.l2r(start + length)] : null);
}

function showChoices() {
  byId("log-view")?.setAttribute("aria-pressed", logView);
  byId("reset-zoom")?.toggleAttribute("disabled", zoom === null);
}

// Brings the slider and every chart up to date with the page's data.
async function show() {
  data = JSON.parse(byId("data").textContent);
  showChoices();
  placeSlider();
  await Promise.all(all(".chart").map(draw));
  document.body.dataset.drawn = "true";
}

// A file, or plain HTTP from another machine, may have no clipboard, so the line is selected too.
function copy(button) {
  const line = button.previousElementSibling;
  getSelection().selectAllChildren(line);
  const say = (words) => () => (button.textContent = words);
  const written = navigator.clipboard?.writeText(line.textContent) ?? Promise.reject();
  written.then(say("Copied"), say("Selected"));
}

addEventListener("pointerdown", ({ pointerType }) => (isTouch = pointerType === "touch"), true);
document.addEventListener("click", ({ target }) => {
  if ("copy" in target.dataset) copy(target);
  if (target.id === "reset-zoom") zoomTimeline(null);
  if (target.dataset.move) moveTimeline(target.dataset.move.split(" ").map(Number));
  if (target.id === "log-view") {
    logView = !logView;
    showChoices();
    draw(byId("chart-roc"));
  }
});

const redraw = () => window.Plotly && all(".chart").forEach(draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

// Plotly keeps the room that a legend needed at the old width, so a new width starts afresh.
function refit() {
  for (const chart of all(".chart").filter((it) => it.data && it.layout.width !== it.clientWidth)) {
    Plotly.purge(chart);
    draw(chart);
  }
}
addEventListener("resize", refit);

// Paper has a width of its own and no dark theme, and nothing on it can be unfolded.
let folded = [];
function setPrinting(isPrinting) {
  if (isPrinting) folded.push(...all("details:not([open])"));
  for (const details of folded) details.open = isPrinting;
  if (!isPrinting) folded = [];
  document.documentElement.classList.toggle("printing", isPrinting);
  refit();
  redraw();
}
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
