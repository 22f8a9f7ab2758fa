// The threshold slider. Every number it shows was worked out, and written, in Python.

let stop = 0;
let choice = { preset: 0 }; // a preset or a threshold, so that it still holds for fresh data
let markersAreDue = false;

// Where a figure's last trace stands at this stop: a point, or an upright line.
function markerAt(name) {
  const { path } = data.figures[name];
  if (!path) return {};
  const x = path.x[stop];
  return path.y ? { x: [x], y: [path.y[stop]] } : { x: [x, x] };
}

function placeSlider() {
  if (!data.slider) return;
  const { thresholds, presets } = data.slider;
  if ("preset" in choice) {
    stop = (presets[choice.preset] ?? presets[0]).stop;
  } else {
    // The last stop flags nothing, and its threshold is null.
    stop = thresholds.findIndex((t) => t === null || t >= choice.threshold);
  }
  const slider = byId("slider");
  slider.value = stop;
  slider.setAttribute("aria-valuetext", data.slider.text.threshold[stop]);
  for (const cell of all("[data-readout]")) {
    cell.textContent = data.slider.text[cell.dataset.readout][stop];
  }
  for (const button of all("[data-preset]")) {
    button.setAttribute("aria-pressed", presets[button.dataset.preset].stop === stop);
  }
}

function moveMarkers() {
  markersAreDue = false;
  for (const chart of all("#threshold .chart").filter((chart) => chart.data)) {
    const { x, y } = markerAt(figureName(chart));
    Plotly.restyle(chart, y ? { x: [x], y: [y] } : { x: [x] }, chart.data.length - 1);
  }
}

function choose(next) {
  choice = next;
  placeSlider();
  if (!markersAreDue) requestAnimationFrame(moveMarkers);
  markersAreDue = true;
}

document.addEventListener("input", ({ target }) => {
  if (target.id !== "slider") return;
  const threshold = Number(data.slider.text.threshold[target.value]); // as it is shown
  choose({ threshold: Number.isNaN(threshold) ? Infinity : threshold });
});

document.addEventListener("click", ({ target }) => {
  if (target.dataset.preset) choose({ preset: target.dataset.preset });
});
