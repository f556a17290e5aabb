"use strict";
// Draws the part that the address names, and again whenever the address or the screen changes.

const PARTS = {
  attention: drawAttention,
  compare: drawCompare,
  strategies: drawStrategies,
  history: drawHistory,
  accuracy: drawAccuracy,
  cases: drawCases,
};
const TITLE = document.title;

function drawPage() {
  const asked = readAddress().part;
  const part = Object.hasOwn(PARTS, asked) ? asked : "attention";
  for (const name of Object.keys(PARTS)) {
    byId(name).hidden = name !== part;
    byId(`to-${name}`).ariaCurrent = name === part ? "page" : null;
  }
  byId("notice").replaceChildren();
  document.title = TITLE;
  PARTS[part]();
}

for (const part of Object.keys(PARTS)) byId(`to-${part}`).onclick = link(part, {}).onclick;

// A control's `data-resets` names the settings that a change of it makes meaningless.
for (const control of document.querySelectorAll("main select, main input")) {
  const resets = Object.fromEntries(control.dataset.resets.split(" ").filter(Boolean).map((name) => [name, ""]));
  const gesture = control.type === "search" ? control.id : undefined;
  control.oninput = () => go({ ...resets, [control.id]: control.value }, { gesture });
}

byId("only-view").textContent = HAS_ONE_VIEW ? `All cases: ${DATA.series[0].view}` : "";

// A phone also reports a new size when its address bar slides away.
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth) drawPage();
  drawnWidth = innerWidth;
});
addEventListener("popstate", drawPage);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawPage);
drawPage();
