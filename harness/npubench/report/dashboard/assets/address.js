"use strict";
// The view lives in the address, as #part?name=value&..., and nowhere else. So a reload, Back and
// a link sent to someone all show the same.

function readAddress() {
  const [, part, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { part, settings: new URLSearchParams(query) };
}

const setting = (name) => readAddress().settings.get(name) ?? "";

// An empty value removes a setting.
function addressOf(part, changes, settings = new URLSearchParams()) {
  for (const [name, value] of Object.entries(changes)) {
    if (value) settings.set(name, value);
    else settings.delete(name);
  }
  return `#${part}${settings.size ? "?" : ""}${settings}`;
}

// Changes of one `gesture`, such as typing in one field, make one step for Back.
function remember(changes, { part, gesture } = {}) {
  const now = readAddress();
  const address = addressOf(part ?? now.part, changes, now.settings);
  if (address === location.hash) return;
  const continues = gesture && history.state?.gesture === gesture;
  history[continues ? "replaceState" : "pushState"]({ gesture }, "", address);
}

function go(changes, options) {
  remember(changes, options);
  drawPage();
  if (options?.part) scrollTo(0, 0);
}

// Followed in place, a link keeps the other settings.
function link(part, changes, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes, { part });
  };
  return element("a", { href: addressOf(part, changes), onclick }, ...children);
}

// Fills a list with [value, text] and returns the value that the address chooses.
function choose(id, options, fallback = options[0]?.[0]) {
  const select = byId(id);
  const wanted = setting(id);
  const isKnown = options.some(([value]) => value === wanted);
  if (wanted && !isKnown) byId("notice").append(`The address asks for “${wanted}”, which this page does not have. `);
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = wanted && isKnown ? wanted : fallback;
  return select.value;
}
