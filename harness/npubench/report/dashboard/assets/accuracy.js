"use strict";
// Measured latencies against the model's, each on an axis of its own.

function agreementTrace(rows, index) {
  const error = median(rows.map((row) => Math.abs(row.modelled_us / row.latency_us - 1)));
  const figures = (row) => [amount(row.latency_us, "measured", "latency_us"), amount(row.modelled_us, "model", "latency_us")];
  return {
    meta: `${rows[0].view}: median error ${(100 * error).toFixed(1)}%`,
    x: rows.map((row) => row.latency_us),
    y: rows.map((row) => row.modelled_us),
    customdata: rows.map((row) => row.number),
    hovertext: rows.map((row) => caseHover(row, ...figures(row))),
    hoverinfo: "text",
    mode: "markers",
    marker: { color: paletteColour(index), size: 8 },
  };
}

function drawAccuracy() {
  const timed = (source) => CURRENT.filter((row) => row.latency_source === source && row.latency_us);
  const binary = (row) => `${row.case_id} ${row.binary_hash}`;
  const simulated = new Map(timed("model").map((row) => [binary(row), row.latency_us]));
  const rows = timed("measured")
    .map((row) => ({ ...row, modelled_us: row.predicted_us ?? simulated.get(binary(row)) }))
    .filter((row) => row.modelled_us);
  if (!rows.length) {
    return clearPlot("agreement", "No case has both a modelled and a measured latency. A run with --backend xrt gives both.");
  }
  const all = rows.flatMap((row) => [row.latency_us, row.modelled_us]);
  const ends = [smallest(all), largest(all)];
  const equal = { meta: "equal", x: ends, y: ends, hoverinfo: "skip", mode: "lines", line: { color: colour("faint"), width: 1 } };
  const traces = [...groups(rows, (row) => row.view).map(agreementTrace), equal];
  const records = () => rows.map((row) => ({ ...identity(row), measured_us: row.latency_us, modelled_us: row.modelled_us }));
  drawLogPlot("agreement", traces, axisTitle("measured", "latency_us"), axisTitle("model", "latency_us"), records);
}
