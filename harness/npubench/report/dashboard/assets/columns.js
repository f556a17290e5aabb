"use strict";
// The columns that several tables share.

const HAS_ONE_VIEW = unique(DATA.series.map((series) => series.view)).length === 1;

function caseName(series, metric) {
  const name = historyLink(series, metric, series.workload);
  return [name, chips(series.varied), small(HAS_ONE_VIEW ? "" : series.view)];
}

const caseColumn = (seriesOf) => ({
  title: "Case",
  kind: "name",
  cell: (row) => caseName(seriesOf(row), row.metric),
  record: (row) => ({ workload: seriesOf(row).workload, ...identity(seriesOf(row)) }),
});

const textColumn = (title, name, kind = "") => ({
  title,
  kind,
  cell: (row) => row[name] ?? "",
  record: (row) => ({ [name]: row[name] }),
});

const STATUS_COLUMN = {
  title: "Status",
  cell: (row) => statusWord(row.status),
  record: ({ status, detail }) => ({ status, detail }),
};

// Modelled and measured latencies are never ranked against each other.
const latencyColumn = (sourceOf) => ({
  title: "Latency",
  kind: "number",
  cell: (row) => figure(row.latency_us, sourceOf(row), "latency_us", row),
  record: (row) => ({ latency_us: row.latency_us, latency_source: sourceOf(row), core_check: row.core_check }),
  apart: sourceOf,
});

const countColumn = (title, metric) => ({
  title,
  kind: "number",
  cell: (row) => figure(row[metric], "", metric),
  record: (row) => ({ [metric]: row[metric] }),
});

const COUNT_COLUMNS = [countColumn("Instructions", "instructions"), countColumn("Words", "control_words")];

// For findings and changes, where each row has a metric of its own.
const METRIC_COLUMN = {
  title: "Metric",
  cell: (row) => metricName(row.latency_source, row.metric),
  record: ({ metric, latency_source }) => ({ metric, latency_source }),
};

const levelColumn = (title, name, rowOf = () => ({})) => ({
  title,
  kind: "number",
  cell: (row) => figure(row[name], row.latency_source, row.metric, rowOf(row)),
  record: (row) => ({ [name]: row[name] }),
  apart: (row) => metricName(row.latency_source, row.metric),
});

const direction = (effect) => ["better", "", "worse"][Math.sign(effect) + 1];

function caseDetails(series) {
  const keys = Object.entries(series.keys).map(([key, value]) => `${key}=${value}`).join(" ");
  const facts = [series.case_id, series.view, `run ${series.run_id}`, keys].filter(Boolean).join("\n");
  return [
    series.command ? command(series.command) : [],
    series.detail ? element("pre", {}, series.detail) : [],
    element("pre", { className: "hint" }, facts),
  ];
}

const detailsOf = (seriesOf) => ({
  key: (row) => `${seriesKey(seriesOf(row))} ${row.metric ?? ""}`.trim(),
  label: (row) => (seriesOf(row).command ? "Reproduce" : "Details"),
  content: (row) => caseDetails(seriesOf(row)),
});
