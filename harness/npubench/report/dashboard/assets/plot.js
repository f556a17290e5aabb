"use strict";
// A Plotly chart in the page's colours, with a legend, its numbers as CSV, and its zoom in the address.

const PALETTE_SIZE = 10;
const LOG_STEPS = [[1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3], [1]];

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const paletteColour = (index) => colour(`palette-${index % PALETTE_SIZE}`);

// Plotly reads a subset of HTML in every label.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const hoverText = (...lines) => lines.filter(Boolean).map((line) => plain(clipped(line, 48))).join("<br>");

// Round figures, and so few that their labels stay apart on a phone.
function logAxis(text, values, mostTicks) {
  const [low, high] = [smallest(values) / 1.2, largest(values) * 1.2];
  const first = Math.floor(Math.log10(low));
  const decades = Array.from({ length: Math.ceil(Math.log10(high)) - first + 1 }, (_, index) => 10 ** (first + index));
  const choices = LOG_STEPS.map((steps) =>
    decades.flatMap((decade) => steps.map((step) => step * decade)).filter((tick) => low <= tick && tick <= high));
  const ticks = choices.find((found) => found.length <= mostTicks) ?? choices.at(-1);
  const tickvals = ticks.filter((_, index) => index % Math.ceil(ticks.length / mostTicks) === 0);
  const ticktext = tickvals.map((tick) => tick.toLocaleString("en", { maximumSignificantDigits: 3 }));
  return { type: "log", title: { text, standoff: 12 }, range: [low, high].map(Math.log10), tickvals, ticktext };
}

const roomFor = (id, pixels) => Math.max(2, Math.floor((byId(id).clientWidth - 80) / pixels));

function legendEntry(trace) {
  const isLine = trace.mode === "lines";
  const marks = { "diamond-open": "◇", "x-thin": "✕", "circle-open": "○", square: "■" };
  const mark = span("mark", isLine ? "╌" : marks[trace.marker.symbol] ?? "●");
  mark.style.color = (isLine ? trace.line : trace.marker).color;
  return span("", mark, trace.meta);
}

function applyZoom(id, layout) {
  const zoom = setting(`${id}-zoom`).split("_").map(Number);
  if (zoom.length !== 4 || !zoom.every(Number.isFinite)) return;
  layout.xaxis = { ...layout.xaxis, range: zoom.slice(0, 2) };
  layout.yaxis = { ...layout.yaxis, range: zoom.slice(2) };
}

function followZoom(id, plot, reset) {
  plot.on("plotly_relayout", (change) => {
    if (!("xaxis.range[0]" in change || "yaxis.range[0]" in change)) return;
    const ends = [...plot.layout.xaxis.range, ...plot.layout.yaxis.range];
    remember({ [`${id}-zoom`]: ends.map((end) => Number(end.toPrecision(6))).join("_") });
    reset.hidden = false;
  });
}

// It is megabytes of script, which the first screen does not need.
function loadPlotly() {
  if (!window.Plotly) document.head.append(element("script", {}, byId("plotly").textContent));
}

function clearPlot(id, message) {
  byId(id).querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
  byId(id).replaceChildren(hint(message));
}

// A trace's `meta` is its line in the legend, and `customdata` the series that a click opens.
function drawPlot(id, traces, layout, records) {
  loadPlotly();
  const plot = element("div", { className: "plot" });
  const reset = element("button", { hidden: !setting(`${id}-zoom`), onclick: () => go({ [`${id}-zoom`]: "" }) }, "Reset zoom");
  const legend = element("div", { className: "legend" }, traces.filter((trace) => trace.meta).map(legendEntry));
  clearPlot(id, "");
  byId(id).replaceChildren(plot, element("div", { className: "foot" }, legend, reset, csvButton(id, records)));
  // On a touch screen, a drag must scroll the page.
  const fixedrange = matchMedia("(pointer: coarse)").matches;
  const axis = { automargin: true, gridcolor: colour("line"), zeroline: false, ticks: "", tickangle: 0, fixedrange };
  const whole = {
    height: 360,
    margin: { l: 50, r: 24, t: 28, b: 40 },
    font: { family: "system-ui, sans-serif", size: 12, color: colour("ink") },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    hovermode: "closest",
    hoverlabel: { align: "left" },
    showlegend: false,
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  };
  applyZoom(id, whole);
  Plotly.newPlot(plot, traces, whole, { displayModeBar: false, doubleClick: false, showTips: false });
  followZoom(id, plot, reset);
  plot.on("plotly_click", ({ points: [{ customdata }] }) => {
    if (customdata !== undefined) go(historyOf(DATA.series[customdata]), { part: "history" });
  });
}
