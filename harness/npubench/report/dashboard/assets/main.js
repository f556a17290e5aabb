"use strict";
// Connects the controls, and draws everything once.

setUpTable();

const views = [...groupBy(DATA.cases, (row) => row.view)].sort((a, b) => b[1].length - a[1].length);
fill(byId("view"), views.map(([view]) => [view, view]));
fill(byId("metric"), Object.entries(METRICS));
byId("view").onchange = byId("metric").onchange = drawStrategies;
drawStrategies();

fill(byId("series-metric"), Object.entries(METRICS));
byId("series").onchange = byId("series-metric").onchange = drawTrend;
byId("series-filter").oninput = () => {
  listSeries();
  drawTrend();
};
const links = document.querySelectorAll("a[data-case]");
links.forEach((link) => link.addEventListener("click", () => showSeries(link.dataset)));
if (links.length) showSeries(links[0].dataset);
else byId("series-filter").oninput();

drawAgreement();
