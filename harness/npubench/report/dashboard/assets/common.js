"use strict";
// What every part of the page shares: the data, the look of each source, and drawing.

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const METRICS = { latency_us: "latency", instructions: "instructions", control_words: "control words" };
const SOURCES = {
  model: { word: "modelled", colour: "#8a4fbf", symbol: "diamond-open", dash: "dash", prefix: "≈ " },
  measured: { word: "measured", colour: "#0b6aa2", symbol: "circle", dash: "solid", prefix: "" },
  exact: { word: "", colour: "#3c4858", symbol: "square", dash: "solid", prefix: "" },
};
const PALETTE = ["#0b6aa2", "#d9730d", "#1d7a46", "#c22f2f", "#8a4fbf", "#7a5c3e", "#c2458f", "#5d6878", "#0e9aa7", "#9a9a12"];

const unique = (items) => [...new Set(items)];
const lookOf = (source, metric = "latency_us") => (metric === "latency_us" && SOURCES[source]) || SOURCES.exact;
const metricName = (source, metric) => `${lookOf(source, metric).word} ${METRICS[metric]}`.trim();
const axisTitle = (source, metric) => `${metricName(source, metric)}${metric === "latency_us" ? " (us)" : ""}`;

function amount(value, source, metric) {
  if (value === null) return "";
  if (metric !== "latency_us") return value.toLocaleString("en");
  const digits = value >= 100 ? 1 : 2;
  const text = value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return `${lookOf(source).prefix}${text} us`;
}

// Plotly reads a subset of HTML in every label.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const clipped = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const hoverName = (row) => [row.workload, ...row.variant.split(" ")].filter(Boolean).map(plain).join("<br>");

function matches(text, query) {
  const lower = text.toLowerCase();
  return query.toLowerCase().split(/\s+/).every((word) => lower.includes(word));
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function fill(select, options) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
}

function draw(id, traces, layout, whenEmpty) {
  const target = byId(id);
  Plotly.purge(target);
  target.replaceChildren();
  if (!traces.length) {
    target.append(element("p", { className: "hint" }, whenEmpty));
    return;
  }
  const axis = { automargin: true, gridcolor: "#e9ecf1", zeroline: false, ticks: "" };
  Plotly.newPlot(
    target,
    traces,
    {
      height: 380,
      margin: { l: 50, r: 16, t: 24, b: 40 },
      font: { family: "system-ui, sans-serif", size: 12, color: "#1c2430" },
      colorway: PALETTE,
      hovermode: "closest",
      hoverlabel: { align: "left" },
      legend: { font: { size: 11 } },
      ...layout,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
    },
    { responsive: true, displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]] },
  );
}

function logAxis(text) {
  return { type: "log", title: { text }, exponentformat: "none", minorloglabels: "complete", nticks: 4 };
}
