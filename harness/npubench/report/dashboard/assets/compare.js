"use strict";
// Any two runs or commits, side by side. It gives figures, and leaves verdicts to `npubench compare`.

function sideOptions() {
  const newestFirst = DATA.runs.toReversed();
  const runs = groups(newestFirst, (run) => run.id).map((parts) => {
    const [{ id, time }] = parts;
    return [`run ${id}`, ["run", time, ...parts.map((part) => part.short_commit), `(${id})`].filter(Boolean).join(" ")];
  });
  const commits = groups(newestFirst.filter((run) => run.commit), (run) => run.commit)
    .map((found) => [`commit ${found[0].commit}`, `commit ${found[0].short_commit} (${counted(found.length, "run")})`]);
  return [runs, commits];
}

const sideColumn = (title, side) => ({
  title,
  kind: "number",
  cell: ({ [side]: result }) => (result ? figure(result.latency_us, result.series.latency_source, "latency_us", result) : ""),
  record: ({ [side]: result }) => ({
    [`${side}_latency_us`]: result?.latency_us,
    [`${side}_conditions`]: result?.series.conditions,
    [`${side}_latency_source`]: result?.series.latency_source,
  }),
  apart: (pair) => pair[side]?.series.latency_source,
});

const PAIR_STATUS_COLUMN = {
  title: "Status",
  cell: (pair) => {
    const [old, now] = [pair.base, pair.new].map((result) => statusWord(result?.status ?? "absent"));
    return statusMoved(pair) ? [old, " → ", now] : now;
  },
  record: (pair) => ({ new_status: pair.new?.status, base_status: pair.base?.status }),
};

// A measured difference may be noise, so it gets no colour.
const PAIR_LATENCY_COLUMN = {
  title: "Change",
  kind: "number",
  cell: (pair) => {
    const reason = obstacle(pair, "latency_us");
    if (reason) return element("small", { title: reason }, "not compared");
    const effect = pairEffect(pair, "latency_us");
    return effect === null ? "" : span(pair.series.latency_source === "model" ? direction(effect) : "", percent(effect));
  },
  record: (pair) => ({ latency_effect: pairEffect(pair, "latency_us"), not_compared: obstacle(pair, "latency_us") }),
  apart: (pair) => pair.series.latency_source,
};

const pairCountColumn = (title, metric) => ({
  title,
  kind: "number",
  cell: (pair) => {
    const [old, now] = [pair.base, pair.new].map((result) => amount(result?.[metric] ?? null, "", metric));
    return old === now ? now : span(direction(pairEffect(pair, metric)), `${old || "none"} → ${now || "none"}`);
  },
  record: (pair) => ({
    [`${metric}_effect`]: pairEffect(pair, metric),
    [`base_${metric}`]: pair.base?.[metric],
    [`new_${metric}`]: pair.new?.[metric],
  }),
});

const PAIR_COLUMNS = [
  caseColumn((pair) => pair.series),
  PAIR_STATUS_COLUMN,
  sideColumn("Base latency", "base"),
  sideColumn("New latency", "new"),
  PAIR_LATENCY_COLUMN,
  pairCountColumn("Instructions", "instructions"),
  pairCountColumn("Words", "control_words"),
];

function drawCompare() {
  const [runs, commits] = sideOptions();
  const now = choose("new", [...runs, ...commits], DATA.verdict.new);
  const base = choose("base", [...runs, ...commits], DATA.verdict.base ?? (runs[1] ?? runs[0])[0]);
  const onlyMoved = choose("moved", [["", "all cases"], ["only", "those that differ"]]);
  const isFound = filterOf("pairs");
  byId("swap").onclick = () => go({ base: now, new: base });
  byId("compare-command").replaceChildren(command(compareCommand(sideWord(base), sideWord(now))));
  const pairs = pairsOf(base, now);
  const rows = pairs.filter((pair) => isFound({ ...pair.series, ...(pair.new ?? pair.base) }) && (!onlyMoved || differs(pair)));
  const number = (test) => pairs.filter(test).length;
  byId("compare-summary").textContent = `${counted(pairs.length, "case")}: ${number((pair) => pair.base && pair.new)} on both sides, ` +
    `${number((pair) => !pair.new)} only in the base, and ${number((pair) => !pair.base)} only in the new.`;
  drawTable("side-by-side", { columns: PAIR_COLUMNS, rows, empty: "No case matches." });
}

const compareCommand = (base, now) => ["npubench", "compare", base, now, "--results", DATA.results].map(shellWord).join(" ");
