"use strict";
// Small pieces of the page. Text enters it only as text nodes, never as HTML.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity));
  return node;
}

const span = (className, ...children) => element("span", { className }, ...children);
const small = (text) => (text ? [" ", element("small", {}, text)] : []);
const hint = (...children) => element("p", { className: "hint" }, ...children);
const chips = (keys) => Object.entries(keys).map(([key, value]) => [" ", element("code", {}, `${key}=${value}`)]);

const historyOf = (series, metric = "") => ({
  case: seriesKey(series),
  find: "",
  "trend-metric": metric in METRICS ? metric : "",
  "trend-zoom": "",
});
const historyLink = (series, metric, ...children) => link("history", historyOf(series, metric), ...children);

function figure(value, source, metric, row = {}) {
  if (value === null) return [];
  if (metric !== "latency_us") return amount(value, source, metric);
  return [span(source in SOURCES ? source : "", amount(value, source, metric)), small(coresText(row))];
}

function statusWord(status) {
  if (isFailure(status)) return span("worse", status);
  return span(status === "ok" ? "" : "doubt", status);
}

function command(text) {
  const words = element("pre", {}, text);
  const copy = element("button", { className: "copy" }, "Copy");
  // navigator.clipboard is absent from a page served over plain HTTP.
  copy.onclick = () => {
    getSelection().selectAllChildren(words);
    copy.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  };
  copy.onblur = () => (copy.textContent = "Copy");
  return element("div", { className: "command" }, words, copy);
}
