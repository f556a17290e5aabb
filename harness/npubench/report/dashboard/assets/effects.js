"use strict";
// What each key does, over the workloads that the reader chooses to pool.

const POOLS = { op: "each operation", workload: "each workload", all: "all workloads pooled" };

// The mean and range on a logarithmic scale that ends at 1 / reach and reach.
function rangeBar(effect, reach, look) {
  const place = (ratio) => `${50 + 50 * Math.log(ratio) / Math.log(reach)}%`;
  const bar = span(`range ${look.colour}`, span("whisker"), span("mean"));
  for (const name of ["low", "mean", "high"]) bar.style.setProperty(`--${name}`, place(effect[name]));
  return bar;
}

function drawEffects(view, source, metric) {
  const pool = choose("pool", Object.entries(POOLS));
  const look = lookOf(source, metric);
  const size = (effect) => Math.abs(Math.log(effect.mean));
  const rows = DATA.effects.filter((effect) => effect.view === view && effect.metric === metric && effect.pool === pool);
  rows.sort((a, b) => a.over.localeCompare(b.over, "en", { numeric: true }) || size(b) - size(a));
  const reach = Math.max(1.1, largest(rows.flatMap((effect) => [effect.high, 1 / effect.low])));
  const columns = [
    textColumn("Change", "change", "name"),
    {
      title: "Over",
      cell: (effect) => [effect.over, small(`${counted(effect.pairs, "pair")} in ${counted(effect.workloads, "workload")}`)],
      record: ({ over, workloads, pairs }) => ({ over, workloads, pairs, view, metric, latency_source: source }),
    },
    {
      title: "Ratio",
      kind: "number",
      cell: (effect) => span(look.word && source, `${look.prefix}${effect.mean.toFixed(2)}×`),
      record: ({ mean }) => ({ ratio: mean }),
    },
    {
      title: "Range",
      kind: "number",
      cell: ({ low, high }) => `${low.toFixed(2)} to ${high.toFixed(2)}`,
      record: ({ low, high }) => ({ low, high }),
    },
    { title: "Better ← 1 → worse", kind: "graphic", cell: (effect) => rangeBar(effect, reach, look), record: ({ mean }) => ({ ratio: mean }) },
  ];
  drawTable("effects", { columns, rows, empty: "No two variants differ in one key alone here." });
}
