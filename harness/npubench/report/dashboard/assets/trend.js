"use strict";
// One case's runs as a chart, with its failures and its lasting changes.

const TICK_PIXELS = 100;
const LABEL_PIXELS = 150;

// Noisy series were searched in Python. An exact one changes wherever it moves.
function changePoints(series, metric, points) {
  if (metric === "latency_us" && series.latency_source !== "model") {
    const place = (id) => points.findIndex((point) => point.run.id === id);
    return DATA.changes
      .filter((change) => change.series === series.number && change.metric === metric)
      .map((change) => ({ ...change, from: place(change.previous_run_id), to: place(change.run_id) }))
      .filter((change) => change.from >= 0);
  }
  const known = [...points.keys()].filter((index) => points[index][metric] !== null);
  return known.slice(1)
    .map((to, index) => ({ kind: "step", from: known[index], to, before: points[known[index]][metric], after: points[to][metric] }))
    .filter((change) => change.before !== change.after);
}

const changeText = (change) => `${change.kind} ${percent(effectOf(change.before, change.after))}`;
const changeColour = (change) => colour(change.after > change.before ? "worse" : "better");

// The largest changes are labelled, as far as there is room. The table below the chart has all.
function changeLabels(changes, points) {
  const gap = points.length / roomFor("trend", LABEL_PIXELS);
  const size = (change) => Math.abs(Math.log(change.after / change.before));
  const labelled = [];
  for (const change of changes.toSorted((a, b) => size(b) - size(a))) {
    if (labelled.every((other) => Math.abs(other.to - change.to) >= gap)) labelled.push(change);
  }
  return labelled.map((change) => ({
    text: `${changeText(change)}<br>${change.kind === "step" ? "at" : "until"} ${plain(clipped(runLabel(points[change.to].run), 16))}`,
    x: change.to,
    y: 1,
    yref: "paper",
    xanchor: "right",
    yanchor: "bottom",
    align: "right",
    showarrow: false,
    font: { size: 11, weight: 600, color: changeColour(change) },
  }));
}

function upright(x, name, width, opacity) {
  return { type: "line", layer: "below", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, opacity, line: { color: name, width } };
}

// Runs that are not ok have no latency, so they are marked along the foot of the chart.
function statusTraces(points, hover) {
  const kinds = [
    ["failed", "worse", "x-thin", (status) => isFailure(status)],
    ["illegal or skipped", "faint", "x-thin", (status) => ["illegal", "skipped"].includes(status)],
    ["unchecked", "doubt", "circle-open", (status) => status === "unchecked"],
  ];
  return kinds.flatMap(([meta, name, symbol, applies]) => {
    const x = [...points.keys()].filter((index) => applies(points[index].status));
    const marker = { symbol, size: 9, color: colour(name), line: { width: 2, color: colour(name) } };
    const hovertext = x.map((index) => hover(points[index]));
    return x.length ? [{ meta, x, y: x.map(() => 0.03), yaxis: "y2", mode: "markers", marker, hovertext, hoverinfo: "text" }] : [];
  });
}

function runAxis(points) {
  const every = Math.ceil(points.length / roomFor("trend", TICK_PIXELS));
  const tickvals = [...points.keys()].filter((index) => (points.length - 1 - index) % every === 0);
  const label = ({ run }) => `${plain(runLabel(run).slice(0, 8))}<br>${run.time.slice(0, 10)}`;
  const margin = Math.max(0.5, points.length / 40);
  return { tickvals, ticktext: tickvals.map((index) => label(points[index])), range: [-margin, points.length - 1 + margin] };
}

// There is room below the lowest figure for the marks of failed runs.
function figureAxis(title, values) {
  if (!values.length) return { visible: false };
  const [low, high] = [smallest(values), largest(values)];
  if (low > 0 && high > 10 * low) return logAxis(title, [low / 1.5, high], 7);
  const room = Math.max(high - low, high / 20) || 1;
  const middle = (low + high) / 2;
  return { title: { text: title, standoff: 12 }, range: [middle - 0.7 * room, middle + 0.6 * room], exponentformat: "none" };
}

function drawTrend(series, metric, changes, records) {
  const points = pointsOf(series);
  const source = series.latency_source;
  const look = lookOf(source, metric);
  const hover = (point) => hoverText(
    amount(point[metric], source, metric), point.status, point.detail, coresText(point), point.run.short_commit, point.run.time, point.run.id);
  const line = {
    meta: metricName(source, metric),
    y: points.map((point) => point[metric]),
    hovertext: points.map(hover),
    hoverinfo: "text",
    mode: "lines+markers",
    line: { color: colour(look.colour), dash: look.dash, width: 1 },
    marker: { color: colour(look.colour), symbol: look.symbol, size: points.length > 100 ? 4 : 7 },
  };
  const moves = changes.map((change) => ({
    x: [change.from, change.to],
    y: [change.before, change.after],
    hoverinfo: "skip",
    mode: "lines",
    line: { color: changeColour(change), dash: look.dash, width: 3 },
  }));
  const annotations = changeLabels(changes, points);
  const failed = [...points.keys()].filter((index) => isFailure(points[index].status));
  drawPlot("trend", [line, ...moves, ...statusTraces(points, hover)], {
    margin: { l: 70, r: 36, t: 40, b: 40 },
    xaxis: runAxis(points),
    yaxis: figureAxis(axisTitle(source, metric), line.y.filter((value) => value !== null)),
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    annotations,
    shapes: [
      ...annotations.map(({ x, font }) => upright(x, font.color, 1, 0.6)),
      ...failed.map((x) => upright(x, colour("worse"), 10, 0.15)),
    ],
  }, records);
}
