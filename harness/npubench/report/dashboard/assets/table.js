"use strict";
// The newest row of every case, filtered and sorted.

const PAGE = 25;
const FILTERS = ["status", "device", "latency_source"];
const COLUMNS = {
  workload: "Workload", variant: "Variant", device: "Device", status: "Status",
  latency_us: "Latency", instructions: "Instructions", control_words: "Words",
};
const REPEATED = new Set([...groupBy(DATA.cases, (row) => row.case_id)].filter(([, rows]) => rows.length > 1).map(([id]) => id));
const order = { column: null, sign: 1 };
let shown = PAGE;

function compareRows(a, b) {
  const [x, y] = [a[order.column], b[order.column]];
  if (x === null || y === null) return (x === null) - (y === null);
  // Modelled and measured latencies are never ranked against each other.
  const apart = order.column === "latency_us" ? a.latency_source.localeCompare(b.latency_source) : 0;
  return apart || order.sign * (typeof x === "number" ? x - y : x.localeCompare(y, "en", { numeric: true }));
}

function tableCell(row, column) {
  if (column in METRICS) {
    const className = column === "latency_us" ? `number ${row.latency_source}` : "number";
    return element("td", { className, title: row.conditions }, amount(row[column], row.latency_source, column));
  }
  if (column === "variant") {
    return element("td", {}, ...row.variant.split(" ").filter(Boolean).flatMap((pair) => [element("code", {}, pair), " "]));
  }
  // One case has a row for each compiler, machine and profile.
  if (column === "workload" && REPEATED.has(row.case_id)) {
    return element("td", {}, row.workload, " ", element("small", {}, row.view));
  }
  const failed = column === "status" && !["ok", "illegal", "skipped"].includes(row.status);
  return element("td", { className: failed ? "worse" : "" }, row[column]);
}

function tableRow(row) {
  const facts = [row.case_id, row.view, `run ${row.run_id}`, row.detail].filter(Boolean).join("\n");
  const details = element("tr", { hidden: true, className: "details" },
    element("td", { colSpan: Object.keys(COLUMNS).length + 1 },
      element("pre", { className: "command" }, row.command ?? ""), element("pre", { className: "hint" }, facts)));
  const toggle = element("button", { ariaExpanded: "false" }, row.command ? "Reproduce" : "Details");
  toggle.onclick = () => {
    details.hidden = !details.hidden;
    toggle.ariaExpanded = String(!details.hidden);
  };
  const cells = Object.keys(COLUMNS).map((column) => tableCell(row, column));
  return [element("tr", { className: "case" }, ...cells, element("td", { className: "number" }, toggle)), details];
}

function drawTable() {
  const rows = DATA.cases.filter((row) =>
    FILTERS.every((column) => ["", row[column]].includes(byId(`filter-${column}`).value)) &&
    matches([row.workload, row.variant, row.case_id, row.view, row.status, row.detail].join(" "), byId("filter").value));
  if (order.column) rows.sort(compareRows);
  byId("table").tBodies[0].replaceChildren(...rows.slice(0, shown).flatMap(tableRow));
  byId("count").textContent = `${rows.length} of ${DATA.cases.length} cases match.`;
  byId("more").hidden = rows.length <= shown;
}

function setUpTable() {
  const headings = Object.entries(COLUMNS).map(([column, text]) => {
    const heading = element("th", { className: column in METRICS ? "number" : "" }, element("button", {}, text));
    heading.onclick = () => {
      Object.assign(order, { column, sign: order.column === column ? -order.sign : 1 });
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
      drawTable();
    };
    return heading;
  });
  byId("table").tHead.append(element("tr", {}, ...headings, element("th", {})));
  for (const column of FILTERS) {
    const values = unique(DATA.cases.map((row) => row[column])).filter(Boolean).sort();
    fill(byId(`filter-${column}`), [["", "any"], ...values.map((value) => [value, SOURCES[value]?.word ?? value])]);
    byId(`filter-${column}`).onchange = drawTable;
  }
  byId("filter").oninput = drawTable;
  byId("more").onclick = () => {
    shown += 8 * PAGE;
    drawTable();
  };
  drawTable();
}
