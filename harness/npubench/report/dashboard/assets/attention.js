"use strict";
// The lists under the verdict. Which case stands in which list was decided in Python, by the gate.

const seriesOfRow = (row) => DATA.series[row.series];

const FAILURE_COLUMNS = [
  caseColumn((series) => series),
  STATUS_COLUMN,
  { title: "What happened", kind: "prose", cell: ({ detail }) => clipped(detail.split("\n")[0], 300), record: ({ detail }) => ({ detail }) },
];

const FINDING_COLUMNS = [
  caseColumn(seriesOfRow),
  METRIC_COLUMN,
  levelColumn("Before", "base"),
  levelColumn("After", "new", seriesOfRow),
  {
    title: "Effect",
    kind: "number",
    cell: (finding) => {
      const className = finding.regression ? "worse" : { better: "better", fixed: "better" }[finding.verdict] ?? "doubt";
      const interval = finding.low === finding.high ? "" : `${percent(finding.low)} to ${percent(finding.high)}`;
      return [span(className, percent(finding.effect) || finding.verdict), small(interval)];
    },
    record: ({ effect, low, high, verdict }) => ({ effect, low, high, verdict }),
  },
  {
    title: "Note",
    kind: "prose",
    cell: ({ note, changed_keys }) => [note, changed_keys && `changed ${changed_keys}`].filter(Boolean).join("; "),
    record: ({ note, changed_keys }) => ({ note, changed_keys }),
  },
];

const BEST_COLUMNS = [
  {
    title: "Workload",
    kind: "name",
    cell: (best) => {
      const series = seriesOfRow(best);
      return [historyLink(series, "", series.workload), small(HAS_ONE_VIEW ? "" : series.view)];
    },
    record: (best) => ({ workload: seriesOfRow(best).workload, ...identity(seriesOfRow(best)) }),
  },
  {
    title: "Variant",
    kind: "prose",
    cell: (best) => [
      chips(best.keys),
      small(best.is_scalar ? "The scalar kernel hides every DMA effect." : ""),
      seriesOfRow(best).status === "ok" ? [] : [" ", statusWord(seriesOfRow(best).status)],
    ],
    record: (best) => ({ variant: Object.entries(best.keys).map((pair) => pair.join("=")).join(" "), status: seriesOfRow(best).status }),
  },
  latencyColumn((best) => seriesOfRow(best).latency_source),
  countColumn("Instructions", "instructions"),
  {
    title: "To default",
    kind: "number",
    cell: ({ ratio, default_ties }) => (ratio ? [small(ratio === 1 ? "default" : default_ties && "tie"), ` ${ratio.toFixed(2)}×`] : ""),
    record: ({ ratio, default_ties }) => ({ ratio_to_default: ratio, default_ties }),
  },
  { title: "Tied with", kind: "number", cell: ({ ties }) => String(ties || ""), record: ({ ties }) => ({ ties }) },
];

function drawList(id, table) {
  byId(id).parentElement.hidden = !table.rows.length;
  drawTable(id, { page: 10, ...table });
}

function drawAttention() {
  const { verdict } = DATA;
  if (verdict.base) byId("to-pair").onclick = link("compare", { base: verdict.base, new: verdict.new, pairs: "" }).onclick;
  const cases = (numbers) => numbers.map((number) => DATA.series[number]);
  const details = detailsOf((series) => series);
  drawList("failures", { columns: FAILURE_COLUMNS, rows: cases(verdict.failed), details });
  for (const id of ["regressions", "inconclusive", "improvements"]) {
    drawList(id, { columns: FINDING_COLUMNS, rows: verdict[id], details: detailsOf(seriesOfRow) });
  }
  drawList("unchecked", { columns: CASE_COLUMNS, rows: cases(verdict.unchecked), details, page: 5 });
  drawList("earlier-failures", { columns: [...FAILURE_COLUMNS, LAST_RUN_COLUMN], rows: cases(verdict.failed_earlier), details });
  drawList("best", { columns: BEST_COLUMNS, rows: DATA.best, page: PAGE });
}
