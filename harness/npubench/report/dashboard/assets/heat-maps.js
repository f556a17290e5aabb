"use strict";
// Each variant's ratio to its workload's best, with one colour scale for all maps.

const MOST_VARIANTS = 64;
const LEAST_TOP_RATIO = 1.25; // so that a difference of 1% is never the darkest colour
const WORKLOAD_PIXELS = 96;
const MOST_WORKLOADS = 8;
const LONGEST_KEY = 36; // in characters; a longer one wraps

const sweptKeys = (rows) => unique(rows.flatMap((row) => Object.keys(row.varied)));

function shaded(node, ratio, top) {
  node.style.setProperty("--heat", Math.log(ratio) / Math.log(top));
  return node;
}

function heatMap(workloads, metric, top) {
  const meanLog = (cells) => cells.reduce((sum, cell) => sum + Math.log(cell.ratio), 0) / cells.length;
  const variants = groups(workloads.flat(), (cell) => cell.row.variant).sort((a, b) => meanLog(a) - meanLog(b));

  function square(cell) {
    if (!cell) return element("td", {});
    const { row, ratio } = cell;
    const title = [amount(row[metric], row.latency_source, metric), coresText(row)].filter(Boolean).join(", ");
    const text = `${lookOf(row.latency_source, metric).prefix}${ratio.toFixed(2)}`;
    return shaded(element("td", { className: "heat", title }, historyLink(row, metric, text)), ratio, top);
  }

  // Equal widths put each key in a column of its own.
  const rows = workloads.flat().map((cell) => cell.row);
  const widths = sweptKeys(rows).map((key) => [key, largest(rows.map((row) => `${key}=${row.varied[key] ?? "-"}`.length))]);
  const keyChips = (row) => widths.map(([key, width]) =>
    [element("code", { style: `width: ${Math.min(width, LONGEST_KEY) + 2}ch` }, `${key}=${row.varied[key] ?? "-"}`), " "]);

  const line = (cells) => element("tr", {},
    element("th", { scope: "row" }, keyChips(cells[0].row)),
    workloads.map((workload) => square(workload.find((cell) => cells.includes(cell)))));
  const names = workloads.map(([{ row }]) => element("th", {}, row.workload));
  return [
    element("table", { className: "map" },
      element("thead", {}, element("tr", {}, element("td", {}), names)),
      element("tbody", {}, variants.slice(0, MOST_VARIANTS).map(line))),
    variants.length > MOST_VARIANTS ? hint(`The best ${MOST_VARIANTS} of ${variants.length} variants. The CSV has all.`) : [],
  ];
}

function colourScale(top) {
  const ratios = [0, 0.25, 0.5, 0.75, 1].map((share) => top ** share);
  return element("div", { className: "scale" }, ratios.map((ratio) => shaded(span("heat", `${ratio.toFixed(2)}×`), ratio, top)));
}

function drawHeatMaps(rows, source, metric) {
  const target = byId("heat-maps");
  const workloads = groups(rows.filter((row) => row[metric]), (row) => row.workload)
    .filter((found) => found.length > 1)
    .map((found) => {
      const best = smallest(found.map((row) => row[metric]));
      return found.map((row) => ({ row, ratio: row[metric] / best }));
    });
  if (!workloads.length) {
    target.replaceChildren(hint("No workload has several variants here."));
    return;
  }
  const top = Math.max(LEAST_TOP_RATIO, largest(workloads.flat().map((cell) => cell.ratio)));
  // Workloads that sweep the same keys share a map, so that no map is mostly gaps.
  const families = groups(workloads, (cells) => sweptKeys(cells.map((cell) => cell.row)).join());
  families.sort((a, b) => b.flat().length - a.flat().length);
  const across = Math.max(1, Math.min(MOST_WORKLOADS, Math.floor(0.6 * target.clientWidth / WORKLOAD_PIXELS)));
  const blocks = families.flatMap((family) => groups(family, (_, index) => Math.floor(index / across)));
  const records = () => workloads.flat().map(({ row, ratio }) =>
    ({ ...identity(row), latency_source: row.latency_source, [metric]: row[metric], ratio_to_best: ratio }));
  target.style.setProperty("--hot", `var(--${lookOf(source, metric).colour})`);
  target.replaceChildren(
    element("div", { className: "maps" }, blocks.map((block) => element("div", {}, heatMap(block, metric, top)))),
    element("div", { className: "foot" }, colourScale(top), csvButton("heat-maps", records)),
  );
}
