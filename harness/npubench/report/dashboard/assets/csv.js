"use strict";
// The numbers of a table or chart, as a file.

function csvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  // A spreadsheet would run text that starts like a formula; after an apostrophe it is text.
  const text = DATA.formula_starts.includes(value[0]) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function csvText(records) {
  const names = unique(records.flatMap(Object.keys));
  const lines = [names, ...records.map((record) => names.map((name) => csvCell(record[name])))];
  return lines.map((cells) => `${cells.join(",")}\r\n`).join("");
}

function csvButton(name, recordsOf) {
  const onclick = () => {
    // Without the byte order mark, Excel does not read UTF-8.
    const href = URL.createObjectURL(new Blob(["\ufeff", csvText(recordsOf())], { type: "text/csv" }));
    element("a", { href, download: `npubench-${name}.csv` }).click();
  };
  return element("button", { className: "csv", title: "Download these numbers", onclick }, "CSV");
}

function identity({ case_id, workload, variant, device, compiler, conditions }) {
  return { case_id, workload, variant, device, compiler, conditions };
}
