"use strict";
// Figures in words. A latency always shows whether it was modelled or measured.

const SOURCES = {
  model: { word: "modelled", colour: "model", symbol: "diamond-open", dash: "dash", prefix: "≈ " },
  measured: { word: "measured", colour: "measured", symbol: "circle", dash: "solid", prefix: "" },
};
const EXACT = { word: "", colour: "faint", symbol: "square", dash: "solid", prefix: "" };

const lookOf = (source, metric = "latency_us") => (metric === "latency_us" && SOURCES[source]) || EXACT;
const metricName = (source, metric) => `${lookOf(source, metric).word} ${METRICS[metric] ?? metric}`.trim();
const axisTitle = (source, metric) => `${metricName(source, metric)}${metric === "latency_us" ? " (us)" : ""}`;

function amount(value, source, metric) {
  if (value === null) return "";
  if (metric !== "latency_us") return value.toLocaleString("en");
  const digits = value >= 100 ? 1 : 2;
  const text = value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return `${lookOf(source).prefix}${text} us`;
}

function percent(effect) {
  if (effect === null) return "";
  const size = 100 * Math.abs(effect);
  const sign = ["-", "", "+"][Math.sign(effect) + 1];
  return `${sign}${size && size < 0.1 ? size.toPrecision(1) : size.toFixed(1)}%`;
}

const effectOf = (before, after) => (before && after !== null ? after / before - 1 : null);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const clipped = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const coresText = (row) => (row.core_check ? `cores ${row.core_check}` : "");
const runLabel = (run) => run.short_commit || run.id;
const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
