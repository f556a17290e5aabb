"use strict";
// The figures that Python worked out. A series is one case on one device, compiler and machine or
// profile. It carries its newest row, and `past` holds all its runs.

const DATA = JSON.parse(document.getElementById("data").textContent);
const METRICS = { latency_us: "latency", instructions: "instructions", control_words: "control words" };
const CURRENT = DATA.series.filter((series) => series.is_current);

const unique = (items) => [...new Set(items)];
const groups = (items, keyOf) => [...Map.groupBy(items, keyOf).values()];
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);

function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

const unpacked = (cells) => cells.flatMap((cell) => (Array.isArray(cell) ? Array(cell[1]).fill(cell[0]) : [cell]));

// One point for each run of the series, in the order of their commits.
function pointsOf(series) {
  if (!series.points) {
    const outcomes = unpacked(series.past.outcome);
    const metrics = Object.keys(METRICS).map((metric) => [metric, unpacked(series.past[metric])]);
    series.points = series.past.runs.map((run, index) => ({
      run: DATA.runs[run],
      ...DATA.outcomes[outcomes[index]],
      ...Object.fromEntries(metrics.map(([metric, values]) => [metric, values[index]])),
    }));
  }
  return series.points;
}

const isFailure = (status) => DATA.failures.includes(status);
const seriesKey = (series) => `${series.case_id} ${series.view}`;
