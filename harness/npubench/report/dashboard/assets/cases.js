"use strict";
// The newest row of every case.

const LAST_RUN_COLUMN = {
  title: "Last run",
  kind: "number",
  cell: ({ run }) => small([DATA.runs[run].time.slice(0, 10), DATA.runs[run].short_commit].filter(Boolean).join(" ")),
  record: ({ run, run_id }) => ({ time: DATA.runs[run].time, run_id, commit: DATA.runs[run].commit }),
};

const CASE_COLUMNS = [
  {
    ...caseColumn((series) => series),
    record: (series) => ({ workload: series.workload, ...identity(series), ...series.keys, command: series.command }),
  },
  STATUS_COLUMN,
  latencyColumn((series) => series.latency_source),
  ...COUNT_COLUMNS,
  LAST_RUN_COLUMN,
];

function drawCases() {
  const isFound = filterOf("filter");
  const chosen = ["status", "device", "latency_source"].map((column) => {
    const values = unique(CURRENT.map((series) => series[column])).filter(Boolean).sort();
    return [column, choose(column, [["", "any"], ...values.map((value) => [value, SOURCES[value]?.word ?? value])])];
  });
  const rows = CURRENT.filter((series) => chosen.every(([column, value]) => !value || series[column] === value) && isFound(series));
  drawTable("table", {
    columns: CASE_COLUMNS,
    rows,
    details: detailsOf((series) => series),
    note: `${rows.length} of ${counted(CURRENT.length, "case")} match.`,
    empty: "No case matches.",
  });
}
