"use strict";
// The chosen case's history, and the lasting changes of all that the search finds.

const seriesName = (series) => `${series.workload} ${series.variant} (${series.view})`;
const pointIn = (series, runId) => pointsOf(series).findLast((point) => point.run.id === runId) ?? {};

const pairLink = (base, now, ...children) =>
  link("compare", { base: `run ${base}`, new: `run ${now}`, pairs: "" }, ...children);

function drawRuns(series, metric) {
  const points = pointsOf(series);
  const changes = changePoints(series, metric, points);
  const rows = points.map((point, index) => ({ ...point, change: changes.find((change) => change.to === index) }));
  const columns = [
    {
      title: "Run",
      kind: "name",
      cell: ({ run }) => [run.time || run.id, small(run.time && run.id)],
      record: ({ run }) => ({ time: run.time, run_id: run.id, ...identity(series) }),
    },
    { title: "Commit", cell: ({ run }) => (run.commit ? element("code", {}, run.short_commit) : ""), record: ({ run }) => ({ commit: run.commit }) },
    { ...STATUS_COLUMN, cell: (row) => [statusWord(row.status), small(row.detail)] },
    latencyColumn(() => series.latency_source),
    ...COUNT_COLUMNS,
    {
      title: "Change",
      kind: "number",
      cell: ({ change, run }) =>
        (change ? pairLink(points[change.from].run.id, run.id, span(direction(change.after - change.before), changeText(change))) : ""),
      record: ({ change }) => ({ [`change_in_${metric}`]: change ? effectOf(change.before, change.after) : null }),
    },
  ];
  drawTrend(series, metric, changes, () => rows.map((row) => recordOf(columns, row)));
  drawTable("runs", { columns, rows: rows.toReversed(), page: 5 });
}

function drawChanges(isFound) {
  const seriesOf = (change) => DATA.series[change.series];
  const columns = [
    caseColumn(seriesOf),
    {
      title: "When",
      cell: (change) => [pairLink(change.previous_run_id, change.run_id, element("code", {}, change.commits)), small(change.time)],
      record: ({ order, time, commits, previous_run_id, run_id }) => ({ order, time, commits, previous_run_id, run_id }),
    },
    METRIC_COLUMN,
    levelColumn("Before", "before"),
    levelColumn("After", "after", (change) => pointIn(seriesOf(change), change.run_id)),
    {
      title: "Change",
      kind: "number",
      cell: (change) => span(direction(change.after - change.before), changeText(change)),
      record: ({ effect, kind }) => ({ effect, kind }),
    },
    textColumn("Note", "note"),
  ];
  const note = DATA.changes_left_out ? `${DATA.changes_left_out} older ones are left to npubench changes.` : "";
  drawTable("changes", { columns, rows: DATA.changes.filter((change) => isFound(seriesOf(change))), note });
}

function drawHistory() {
  const isFound = filterOf("find");
  const found = DATA.series.filter(isFound);
  const newestChange = DATA.changes.find((change) => isFound(DATA.series[change.series]));
  const first = newestChange ? DATA.series[newestChange.series] : found[0];
  const key = choose("case", found.map((series) => [seriesKey(series), seriesName(series)]), first && seriesKey(first));
  const metric = choose("trend-metric", Object.entries(METRICS));
  const series = found.find((candidate) => seriesKey(candidate) === key);
  byId("case-card").hidden = !series;
  byId("no-case").hidden = Boolean(series);
  drawChanges(isFound);
  if (!series) return;
  document.title = `${series.workload} ${series.variant} · ${document.title}`;
  const title = [series.workload, chips(series.varied), small(`${series.view} · ${series.case_id}`)];
  byId("case-title").replaceChildren(...title.flat(Infinity));
  byId("case-command").replaceChildren(series.command ? command(series.command) : "");
  drawRuns(series, metric);
}
