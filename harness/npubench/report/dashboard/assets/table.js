"use strict";
// A table that sorts, grows on request and gives its numbers as CSV.
//
// A column has a `title`, a `cell` to show, and a `record` of plain values for the CSV. It sorts by
// the record's first value, within each value of `apart`.

const PAGE = 25;

const recordOf = (columns, row) => Object.assign({}, ...columns.map((column) => column.record(row)));

function compareValues(x, y, sign) {
  if (x === null || y === null) return (x === null) - (y === null);
  return sign * (typeof x === "number" ? x - y : x.localeCompare(y, "en", { numeric: true }));
}

function sortedRows(rows, column, sign) {
  const keyed = rows.map((row) => ({ row, value: Object.values(column.record(row))[0] ?? null, part: column.apart?.(row) ?? "" }));
  keyed.sort((a, b) => (a.value === null) - (b.value === null) || a.part.localeCompare(b.part) || compareValues(a.value, b.value, sign));
  return keyed.map(({ row }) => row);
}

function drawTable(id, table) {
  const { columns, rows, details, empty = "None.", note = "" } = table;
  if (!rows.length) {
    byId(id).replaceChildren(hint(empty));
    return;
  }
  const change = (name, value, focus) => {
    remember({ [`${id}-${name}`]: value });
    drawTable(id, table);
    byId(focus)?.focus({ preventScroll: true });
  };
  const order = setting(`${id}-sort`);
  const isDescending = order.startsWith("-");
  const sorting = columns.find((column) => column.title === order.replace(/^-/, ""));
  const ordered = sorting ? sortedRows(rows, sorting, isDescending ? -1 : 1) : rows;
  const shown = Math.max(Number(setting(`${id}-rows`)) || 0, table.page ?? PAGE);

  function heading(column, index) {
    const button = element("button", { id: `${id}-heading-${index}` }, column.title);
    button.onclick = () => change("sort", (order === column.title ? "-" : "") + column.title, button.id);
    const direction = isDescending ? "descending" : "ascending";
    return element("th", { className: column.kind ?? "", ariaSort: column === sorting ? direction : null }, button);
  }

  function cell(column, row) {
    const node = element("td", { className: column.kind ?? "" }, column.cell(row));
    node.dataset.title = column.title;
    return node;
  }

  function lines(row, index) {
    const line = element("tr", { className: "row" }, columns.map((column) => cell(column, row)));
    if (!details) return line;
    const isOpen = setting(`${id}-open`) === details.key(row);
    const toggle = element("button", { id: `${id}-toggle-${index}`, ariaExpanded: String(isOpen) }, details.label(row));
    toggle.onclick = () => change("open", isOpen ? "" : details.key(row), toggle.id);
    line.append(element("td", { className: "toggle" }, toggle));
    if (!isOpen) return line;
    return [line, element("tr", { className: "details" }, element("td", { colSpan: columns.length + 1 }, details.content(row)))];
  }

  const more = element("button", { id: `${id}-more` }, "Show more");
  more.onclick = () => change("rows", shown + 8 * PAGE, more.id);
  const records = () => ordered.map((row) => recordOf(columns, row));
  const head = element("thead", {}, element("tr", {}, columns.map(heading), details ? element("td", {}) : []));
  const rest = rows.length > shown ? [span("hint", `The first ${shown} of ${rows.length}.`), more] : [];
  byId(id).replaceChildren(
    element("table", { className: "list" }, head, element("tbody", {}, ordered.slice(0, shown).map(lines))),
    element("div", { className: "foot" }, span("hint", note), rest, csvButton(id, records)),
  );
}
