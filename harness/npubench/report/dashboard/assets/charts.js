"use strict";
// The charts of the newest rows. All but the last show one view, so sources never share a scale.

const MOST_VARIANTS = 64;
const MOST_LABELLED = 8;
const MOST_LEGEND_ENTRIES = 10;

// Workloads that sweep the same keys share a map, so that no map is mostly gaps.
function drawHeatMaps(rows, metric) {
  const workloads = [...groupBy(rows.filter((row) => row[metric]), (row) => row.workload).values()];
  const swept = (found) => unique(found.flatMap((row) => Object.keys(row.keys)));
  const families = [...groupBy(workloads.filter((found) => found.length > 1), (found) => swept(found).join()).values()];
  families.sort((a, b) => b.flat().length - a.flat().length);
  [...byId("heat-maps").children].forEach((child) => Plotly.purge(child));
  byId("heat-maps").replaceChildren(...families.map((family, index) =>
    element("div", { id: `heat-map-${index}`, className: family.length > 4 || swept(family[0]).length > 4 ? "full" : "" })));
  families.forEach((family, index) => drawHeatMap(`heat-map-${index}`, family, swept(family[0]), metric));
  if (!families.length) byId("heat-maps").append(element("p", { className: "hint" }, "No workload has several variants here."));
}

function drawHeatMap(id, workloads, keys, metric) {
  const cells = workloads.flatMap((found, x) => {
    const best = Math.min(...found.map((row) => row[metric]));
    return found.map((row) => ({ row, x, ratio: row[metric] / best }));
  });
  const mean = (found) => found.reduce((sum, cell) => sum + Math.log(cell.ratio), 0) / found.length;
  const all = [...groupBy(cells, (cell) => cell.row.variant).values()].sort((a, b) => mean(a) - mean(b));
  const variants = all.slice(0, MOST_VARIANTS);
  const grid = (valueOf, gap) => variants.map((found) => workloads.map((_, x) => {
    const cell = found.find((candidate) => candidate.x === x);
    return cell ? valueOf(cell) : gap;
  }));
  const source = cells[0].row.latency_source;
  const look = lookOf(source, metric);
  const tiles = { type: "heatmap", showscale: false, xgap: 2, ygap: 2, textfont: { size: 11 }, hoverongaps: false };
  const ratios = {
    ...tiles,
    z: grid((cell) => Math.log2(cell.ratio), null),
    text: grid((cell) => `${look.prefix}${cell.ratio.toFixed(2)}`, ""),
    texttemplate: workloads.length <= MOST_LABELLED ? "%{text}" : "",
    hovertext: grid((cell) => `${hoverName(cell.row)}<br>${amount(cell.row[metric], source, metric)}`, ""),
    hoverinfo: "text",
    colorscale: [[0, "#eef1f5"], [1, look.colour]],
    zmin: 0,
    zmax: cells.reduce((top, cell) => Math.max(top, Math.log2(cell.ratio)), 0.25),
  };
  // Each variant's keys stand in columns of their own, to the left.
  const keyWidth = Math.max(1, workloads.length / 12);
  const keyPlaces = keys.map((_, index) => (index - keys.length + 0.5) * keyWidth - 0.5);
  const labels = {
    mode: "text",
    x: variants.flatMap(() => keyPlaces),
    y: variants.flatMap((_, y) => keys.map(() => y)),
    text: variants.flatMap(([{ row }]) => keys.map((key) => plain(clipped(row.keys[key] ?? "-", 14)))),
    textfont: { size: 11, color: "#5d6878" },
    hoverinfo: "skip",
  };
  const crowded = workloads.length > MOST_LABELLED;
  const wrapped = (name) => plain(clipped(name, 44)).replace(/(.{1,12}|\S+)( |$)/g, crowded ? "$&" : "$1<br>");
  draw(id, [ratios, labels], {
    height: (workloads.length > MOST_LABELLED ? 260 : 90) + 20 * variants.length,
    xaxis: {
      tickvals: [...keyPlaces, ...workloads.keys()],
      ticktext: [...keys.map((key) => key.replaceAll("_", "<br>")), ...workloads.map(([row]) => wrapped(row.workload))],
      tickangle: crowded ? -60 : 0,
      tickfont: { size: 11 },
      range: [keyPlaces[0] - keyWidth / 2 || -0.5, workloads.length - 0.5],
      side: "top",
      showgrid: false,
    },
    yaxis: {
      range: [variants.length - 0.5, -0.5],
      showticklabels: false,
      showgrid: false,
      title: { text: all.length > variants.length ? `the best ${variants.length} of ${all.length}` : "" },
    },
    margin: { l: 8, r: 8, t: 70, b: 16 },
  });
}

function drawEffects(view, source, metric) {
  const effects = DATA.effects.filter((effect) => effect.view === view && effect.metric === metric);
  effects.sort((a, b) => Math.abs(Math.log(a.mean)) - Math.abs(Math.log(b.mean)));
  const look = lookOf(source, metric);
  const trace = {
    x: effects.map((effect) => effect.mean),
    y: effects.map((effect) => `${plain(effect.change)} `),
    error_x: {
      array: effects.map((effect) => effect.high - effect.mean),
      arrayminus: effects.map((effect) => effect.mean - effect.low),
      color: "#aab4c2",
    },
    hovertext: effects.map((e) => `${e.mean.toFixed(3)}× (${e.low.toFixed(3)} to ${e.high.toFixed(3)}), ${e.pairs} pairs`),
    hoverinfo: "text",
    mode: "markers",
    marker: { color: look.colour, symbol: look.symbol, size: 11, line: { width: 2, color: look.colour } },
  };
  draw("effects", effects.length ? [trace] : [], {
    height: 100 + 28 * effects.length,
    xaxis: logAxis(`ratio of ${metricName(source, metric)}; below 1 is better`),
    yaxis: { type: "category" },
    shapes: [{ type: "line", x0: 1, x1: 1, yref: "paper", y0: 0, y1: 1, line: { color: "#5d6878", width: 1 } }],
  }, "No two variants differ in one key alone here.");
}

function pointsByWorkload(rows, x, y) {
  const workloads = [...groupBy(rows.filter((row) => row[x] && row[y]), (row) => row.workload)];
  return workloads.map(([name, found]) => ({
    name: plain(clipped(name, 36)),
    x: found.map((row) => row[x]),
    y: found.map((row) => row[y]),
    hovertext: found.map((row) => `${hoverName(row)}<br>${amount(row.latency_us, row.latency_source, "latency_us")}`),
    hoverinfo: "text",
    mode: "markers",
    marker: { symbol: lookOf(found[0].latency_source).symbol, size: 8, line: { width: 1.5 } },
    showlegend: workloads.length <= MOST_LEGEND_ENTRIES,
  }));
}

const LEGEND_BELOW = { height: 460, legend: { orientation: "h", y: -0.25, font: { size: 10 } } };

function drawScatter(rows, source) {
  draw("scatter", pointsByWorkload(rows, "instructions", "latency_us"), {
    ...LEGEND_BELOW,
    xaxis: logAxis("instructions"),
    yaxis: logAxis(axisTitle(source, "latency_us")),
  }, "No row has both here.");
}

function drawRoofline(rows, source) {
  const points = pointsByWorkload(rows, "intensity", "gops");
  const intensities = points.flatMap((trace) => trace.x);
  const roofs = DATA.roofs.filter((roof) => points.length && roof.device === rows[0].device).map((roof) => {
    const ridge = roof.gops / roof.gb_per_s;
    const x = [Math.min(ridge, ...intensities) / 2, ridge, Math.max(ridge, ...intensities) * 2];
    return {
      name: `roof: ${plain(roof.name)}`,
      x,
      y: x.map((intensity) => Math.min(roof.gops, intensity * roof.gb_per_s)),
      mode: "lines",
      line: { dash: SOURCES.model.dash, width: 1.5 },
    };
  });
  draw("roofline", [...points, ...roofs], {
    ...LEGEND_BELOW,
    xaxis: logAxis("operations per byte of DRAM traffic"),
    yaxis: logAxis(`${lookOf(source).word} GOP/s`),
  }, "No matmul with a known traffic here.");
}

function drawStrategies() {
  const view = byId("view").value;
  const metric = byId("metric").value;
  const rows = DATA.cases.filter((row) => row.view === view && row.status === "ok");
  const source = rows[0]?.latency_source;
  byId("heat-metric").textContent = metricName(source, metric);
  drawHeatMaps(rows, metric);
  drawEffects(view, source, metric);
  drawScatter(rows, source);
  drawRoofline(rows, source);
}

function drawAgreement() {
  const timed = (source) => DATA.cases.filter((row) => row.latency_source === source && row.latency_us);
  const binary = (row) => `${row.case_id} ${row.binary_hash}`;
  const simulated = new Map(timed("model").map((row) => [binary(row), row.latency_us]));
  const rows = timed("measured")
    .map((row) => ({ ...row, modelled: row.predicted_us ?? simulated.get(binary(row)) }))
    .filter((row) => row.modelled);
  const traces = [...groupBy(rows, (row) => row.view)].map(([view, found]) => {
    const errors = found.map((row) => Math.abs(row.modelled / row.latency_us - 1)).sort((a, b) => a - b);
    const median = (errors[(errors.length - 1) >> 1] + errors[errors.length >> 1]) / 2;
    return {
      name: `${plain(view)}: median error ${(100 * median).toFixed(1)}%`,
      x: found.map((row) => row.latency_us),
      y: found.map((row) => row.modelled),
      hovertext: found.map(hoverName),
      hoverinfo: "text+x+y",
      mode: "markers",
    };
  });
  if (rows.length) {
    const all = rows.flatMap((row) => [row.latency_us, row.modelled]);
    const ends = [Math.min(...all), Math.max(...all)];
    traces.push({ name: "equal", x: ends, y: ends, mode: "lines", line: { color: "#5d6878", width: 1 } });
  }
  draw("agreement", traces, {
    ...LEGEND_BELOW,
    xaxis: logAxis(axisTitle("measured", "latency_us")),
    yaxis: logAxis(axisTitle("model", "latency_us")),
  }, "No case has both a modelled and a measured latency. A run with --backend xrt gives both.");
}
