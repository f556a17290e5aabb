"use strict";
// One case's history, with its change points.

const MOST_TICKS = 8;
const seriesName = (series) => `${series.workload} ${series.variant} (${series.view})`;
const unpacked = (cells) => cells.flatMap((cell) => (Array.isArray(cell) ? Array(cell[1]).fill(cell[0]) : [cell]));

function listSeries() {
  const options = DATA.series
    .map((series, index) => [index, seriesName(series), series.case_id])
    .filter(([, name, caseId]) => matches(`${name} ${caseId}`, byId("series-filter").value));
  fill(byId("series"), options.sort((a, b) => a[1].localeCompare(b[1])));
}

function showSeries({ case: caseId, compiler, conditions, metric }) {
  byId("series-filter").value = "";
  listSeries();
  byId("series").value = DATA.series.findIndex((series) =>
    series.case_id === caseId && series.compiler === compiler && (!conditions || series.conditions === conditions));
  byId("series-metric").value = metric in METRICS ? metric : "latency_us";
  drawTrend();
}

function changePoints(series, metric, values, runs) {
  if (metric === "latency_us" && series.latency_source === "measured") {
    const place = (id) => runs.findIndex((run) => run.id === id);
    return DATA.marks
      .filter((mark) => ["case_id", "compiler", "conditions"].every((key) => mark[key] === series[key]))
      .map((mark) => ({ ...mark, from: place(mark.previous_run_id), to: place(mark.run_id) }))
      .filter((mark) => mark.from >= 0);
  }
  const known = values.map((value, index) => ({ value, index })).filter(({ value }) => value !== null);
  return known.slice(1)
    .map(({ value, index }, i) => ({ kind: "step", from: known[i].index, to: index, before: known[i].value, after: value }))
    .filter((mark) => mark.before !== mark.after);
}

function drawTrend() {
  const series = DATA.series[byId("series").value];
  const metric = byId("series-metric").value;
  const values = series ? unpacked(series[metric]) : [];
  if (values.every((value) => value === null)) {
    draw("trend", [], {}, series ? "This case has no such figure." : "No case matches.");
    return;
  }
  const source = series.latency_source;
  const look = lookOf(source, metric);
  const runs = series.runs.map((number) => DATA.runs[number]);
  const marks = changePoints(series, metric, values, runs);
  const line = {
    name: axisTitle(source, metric),
    y: values,
    hovertext: runs.map((run, index) =>
      [amount(values[index], source, metric), run.commit, run.date, run.id].filter(Boolean).map(plain).join("<br>")),
    hoverinfo: "text",
    mode: "lines+markers",
    line: { color: look.colour, dash: look.dash, width: 1 },
    marker: { symbol: look.symbol, size: values.length > 100 ? 4 : 7 },
  };
  const changes = marks.map((mark) => {
    const effect = mark.before ? `${mark.after > mark.before ? "+" : ""}${(100 * (mark.after / mark.before - 1)).toFixed(1)}%` : "";
    return {
      name: mark.kind,
      x: [mark.from, mark.to],
      y: [mark.before, mark.after],
      text: ["", `${mark.kind} ${effect}`],
      textposition: "top left",
      textfont: { weight: 600 },
      cliponaxis: false,
      hoverinfo: "skip",
      mode: marks.length <= 12 ? "lines+markers+text" : "lines+markers",
      line: { color: mark.after > mark.before ? "#c22f2f" : "#1d7a46", dash: look.dash, width: 3 },
      marker: { symbol: look.symbol, size: 11 },
    };
  });
  const known = values.filter((value) => value !== null);
  const wide = Math.min(...known) > 0 && Math.max(...known) > 10 * Math.min(...known);
  const ticks = runs.map((_, index) => index).filter((index) => index % Math.ceil(runs.length / MOST_TICKS) === 0);
  draw("trend", [line, ...changes], {
    showlegend: false,
    xaxis: {
      tickvals: ticks,
      ticktext: ticks.map((index) => `${plain(clipped(runs[index].commit, 14))}<br>${runs[index].date}`),
      title: { text: plain(series.view) },
    },
    yaxis: wide ? logAxis(line.name) : { title: { text: line.name }, exponentformat: "none" },
  });
}
