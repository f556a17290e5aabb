"use strict";
// The cases of two runs or commits, matched up. A side is "run ID" or "commit HASH".

const sideWord = (side) => side.slice(side.indexOf(" ") + 1);
const runsOf = (side) => DATA.runs.filter((run) => side === `run ${run.id}` || side === `commit ${run.commit}`);

// Of a commit's repeats, any failure counts, and a measured latency is their median.
function summary(series, repeats) {
  const failure = repeats.find((point) => isFailure(point.status));
  const times = repeats.map((point) => point.latency_us).filter(Boolean);
  const last = failure ?? repeats.at(-1);
  const isPooled = last.latency_us && series.latency_source !== "model";
  return { ...last, series, latency_us: isPooled ? median(times) : last.latency_us };
}

function resultsOf(side) {
  const runs = new Set(runsOf(side));
  return DATA.series.flatMap((series) => {
    const repeats = pointsOf(series).filter((point) => runs.has(point.run));
    return repeats.length ? [summary(series, repeats)] : [];
  });
}

// A case meets itself under the same conditions if it can, or else its closest kin.
function matchUp(olds, news) {
  const likenesses = [seriesKey, (series) => `${series.case_id} ${series.compiler}`, (series) => series.case_id];
  const pairs = news.map((now) => ({ base: null, new: now, series: now.series }));
  const left = new Set(olds);
  for (const keyOf of likenesses) {
    const waiting = Map.groupBy(left, (old) => keyOf(old.series));
    for (const pair of pairs.filter(({ base }) => !base)) {
      pair.base = waiting.get(keyOf(pair.series))?.pop() ?? null;
      left.delete(pair.base);
    }
  }
  return [...pairs, ...[...left].map((old) => ({ base: old, new: null, series: old.series }))];
}

// Counts compare on one device. Latencies also need one source, and one machine or profile.
function obstacle(pair, metric) {
  if (!pair.base || !pair.new) return "";
  const [old, now] = [pair.base.series, pair.new.series];
  if (old.device !== now.device) return `${old.device} against ${now.device}`;
  return metric === "latency_us" && old.conditions !== now.conditions ? `${old.conditions} against ${now.conditions}` : "";
}

function pairEffect(pair, metric) {
  return pair.base && pair.new && !obstacle(pair, metric) ? effectOf(pair.base[metric], pair.new[metric]) : null;
}

const statusMoved = (pair) => pair.base?.status !== pair.new?.status;
const differs = (pair) => statusMoved(pair) || Object.keys(METRICS).some((metric) => pair.base[metric] !== pair.new[metric]);

// Failures come first, then other changes of status, then the largest moves.
function pairsOf(base, now) {
  const urgency = (pair) => 2 * isFailure(pair.new?.status) + statusMoved(pair);
  const size = (pair) => largest(Object.keys(METRICS).map((metric) => Math.abs(pairEffect(pair, metric) ?? 0)));
  return matchUp(resultsOf(base), resultsOf(now)).sort((a, b) => urgency(b) - urgency(a) || size(b) - size(a));
}
