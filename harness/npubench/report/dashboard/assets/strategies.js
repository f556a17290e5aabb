"use strict";
// The newest rows of one device, compiler and machine or profile, so that sources never share a scale.

const caseHover = (row, ...figures) => hoverText(row.workload, ...row.variant.split(" "), ...figures, coresText(row));

// With more workloads than colours, a colour stands for an operation.
function pointTraces(all, x, y) {
  const isFew = unique(all.map((row) => row.workload)).length <= PALETTE_SIZE;
  const nameOf = (row) => (isFew ? row.workload : row.keys.op ?? "other");
  const names = unique(all.map(nameOf));
  const colourOf = ([row]) => paletteColour(names.indexOf(nameOf(row)));
  return groups(all.filter((row) => row[x] && row[y]), nameOf).map((found) => ({
    meta: nameOf(found[0]),
    x: found.map((row) => row[x]),
    y: found.map((row) => row[y]),
    customdata: found.map((row) => row.number),
    hovertext: found.map((row) => caseHover(row, amount(row.latency_us, row.latency_source, "latency_us"))),
    hoverinfo: "text",
    mode: "markers",
    marker: { symbol: lookOf(found[0].latency_source).symbol, color: colourOf(found), size: 8, line: { width: 1.5 } },
  }));
}

function drawLogPlot(id, traces, xTitle, yTitle, records) {
  const xaxis = logAxis(xTitle, traces.flatMap((trace) => trace.x), roomFor(id, 60));
  const yaxis = logAxis(yTitle, traces.flatMap((trace) => trace.y), 7);
  drawPlot(id, traces, { xaxis, yaxis }, records);
}

const pointRecords = (rows, ...names) => rows.map((row) =>
  ({ ...identity(row), latency_source: row.latency_source, ...Object.fromEntries(names.map((name) => [name, row[name]])) }));

function drawScatter(all, source) {
  const rows = all.filter((row) => row.instructions && row.latency_us);
  if (!rows.length) return clearPlot("scatter", "No row has both here.");
  const traces = pointTraces(all, "instructions", "latency_us");
  drawLogPlot("scatter", traces, "instructions", axisTitle(source, "latency_us"), () => pointRecords(rows, "instructions", "latency_us"));
}

function roofTrace(roof, index, intensities) {
  const ridge = roof.gops / roof.gb_per_s;
  const x = [Math.min(ridge, smallest(intensities)) / 2, ridge, Math.max(ridge, largest(intensities)) * 2];
  return {
    meta: `roof: ${roof.name}`,
    x,
    y: x.map((intensity) => Math.min(roof.gops, intensity * roof.gb_per_s)),
    hoverinfo: "skip",
    mode: "lines",
    line: { dash: SOURCES.model.dash, width: 1.5, color: paletteColour(PALETTE_SIZE - 1 - index % PALETTE_SIZE) },
  };
}

function drawRoofline(all, source) {
  const rows = all.filter((row) => row.intensity && row.gops);
  if (!rows.length) return clearPlot("roofline", "No matmul with a known traffic here.");
  const roofs = DATA.roofs.filter((roof) => roof.device === rows[0].device);
  const intensities = rows.map((row) => row.intensity);
  const traces = [...pointTraces(all, "intensity", "gops"), ...roofs.map((roof, index) => roofTrace(roof, index, intensities))];
  const ridges = roofs.map(({ name, device, gops, gb_per_s }) =>
    ({ workload: `roof: ${name}`, device, latency_source: "model", intensity: gops / gb_per_s, gops }));
  const records = () => [...pointRecords(rows, "intensity", "gops"), ...ridges];
  drawLogPlot("roofline", traces, "operations per byte of DRAM traffic", `${lookOf(source).word} GOP/s`, records);
}

function drawStrategies() {
  const variants = (rows) => rows.filter((row) => row.variant).length;
  const views = groups(CURRENT, (row) => row.view).sort((a, b) => variants(b) - variants(a) || b.length - a.length);
  const view = choose("view", views.map(([row]) => [row.view, row.view]));
  const metric = choose("metric", Object.entries(METRICS));
  const rows = CURRENT.filter((row) => row.view === view && ["ok", "unchecked"].includes(row.status));
  const source = rows[0]?.latency_source;
  document.querySelectorAll(".metric-name").forEach((name) => (name.textContent = metricName(source, metric)));
  drawHeatMaps(rows, source, metric);
  drawEffects(view, source, metric);
  drawScatter(rows, source);
  drawRoofline(rows, source);
}
