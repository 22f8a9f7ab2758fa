// Draws the figures that the page holds as JSON, in the colours of the reader's theme.

const all = (selector) => [...document.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

let data = { figures: {}, slider: null };
let logView = false; // whether the ROC chart shows false positives on a log scale
let zoom = null; // the stretch of the timeline that the reader has chosen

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

async function draw(chart) {
  const name = figureName(chart);
  const figure = structuredClone(data.figures[name]); // Plotly writes into what it is given
  const isNew = !chart.data;
  Object.assign(figure.data.at(-1), markerAt(name));
  if (!onTimeline(chart)) figure.layout.uirevision = name;
  else if (zoom) figure.layout.xaxis.range = [...zoom];
  const config = { displayModeBar: false, responsive: true, showTips: false };
  await Plotly.react(chart, figure.data, themed(figure.layout), config);
  if (isNew && onTimeline(chart)) {
    chart.on("plotly_relayout", followZoom);
    chart.on("plotly_doubleclick", () => zoomTimeline(null));
  }
}

function followZoom(change) {
  if ("xaxis.range[0]" in change && "xaxis.range[1]" in change) {
    zoomTimeline([change["xaxis.range[0]"], change["xaxis.range[1]"]]);
  }
}

function zoomTimeline(range) {
  zoom = range;
  showChoices();
  all("#timeline .chart").forEach(draw);
}

function showChoices() {
  byId("log-view")?.setAttribute("aria-pressed", logView);
  byId("reset-zoom")?.toggleAttribute("hidden", zoom === null);
}

// Brings the slider and every chart up to date with the page's data.
async function show() {
  data = JSON.parse(byId("data").textContent);
  showChoices();
  placeSlider();
  await Promise.all(all(".chart").map(draw));
  document.body.dataset.drawn = "true";
}

document.addEventListener("click", ({ target }) => {
  if (target.id === "reset-zoom") zoomTimeline(null);
  if (target.id === "log-view") {
    logView = !logView;
    showChoices();
    draw(byId("chart-roc"));
  }
});

const redraw = () => window.Plotly && all(".chart").forEach(draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
matchMedia("print").addEventListener("change", redraw);
