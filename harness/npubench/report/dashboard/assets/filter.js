"use strict";
// The expressions of `npubench run --filter`, such as `op=pack and not (shape=512x* or depth_ab>2)`.

class FilterError extends Error {}

const FILTER_COLUMNS = [
  "case_id", "workload", "compiler", "device", "status", "detail", "latency_source", "core_check", ...Object.keys(METRICS),
];
const SIGN = String.raw`[!=<>]=|[=<>]`;
const QUOTED = `'[^']*'|"[^"]*"`;
const WORD = String.raw`[^\s()&|'"=!<>,]+`;
const VALUES = String.raw`${WORD}(?:,(?![ ,]*[a-z][\w-]*\s*(?:${SIGN}))\s*${WORD})*`;
const TOKEN = String.raw`\s*(?:(?<key>[\w-]+)\s*(?<sign>${SIGN})\s*(?<value>${QUOTED}|${VALUES})` +
  String.raw`|(?<text>${QUOTED}|${WORD})|(?<mark>[(),!]|&&?|\|\|?))`;
const CONNECTIVES = new Map([["&", "and"], ["&&", "and"], [",", "and"], ["|", "or"], ["||", "or"], ["!", "not"]]);
const ORDERS = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };
const MOST_TOKENS = 200;

const unquoted = (text) => text.replace(/^(['"])(.*)\1$/, "$2");
const wildcards = (text) => text.replace(/[$()+.[\\\]^{|}]/g, "\\$&").replace(/\*+/g, ".*").replaceAll("?", ".");

// A bare word names a workload. It starts at a word's start, so "pack" finds no unpack, and it
// passes over the keys, so "pack" finds no matmul by its pack_transpose.
function mention(text) {
  const start = /^[a-z]/.test(text) ? "(?<![a-z])" : "";
  // Imported tests spell a shape with underscores.
  const pattern = new RegExp(start + wildcards(text).replace(/(?<=\d)x(?=\d)/g, "[x_]"), "i");
  const names = ({ workload, case_id, keys, device, compiler, status }) =>
    [workload, case_id, keys.op, keys.shape, keys.dtype, device, compiler, status];
  return (series) => names(series).some((name) => pattern.test(name ?? ""));
}

function comparison(key, sign, written) {
  if (!DATA.key_names.includes(key) && !FILTER_COLUMNS.includes(key)) throw new FilterError(`There is no key “${key}”.`);
  const cellOf = (series) => (FILTER_COLUMNS.includes(key) ? series[key] : series.keys[key]) ?? null;
  const text = unquoted(written);
  if (sign in ORDERS) {
    if (Number.isNaN(Number(text))) throw new FilterError(`“${text}” is not a number.`);
    return (series) => cellOf(series) !== null && ORDERS[sign](Number(cellOf(series)), Number(text));
  }
  const values = text === written ? [text, ...text.split(/,\s*/)] : [text];
  const pattern = new RegExp(`^(?:${values.map(wildcards).join("|")})$`, "is");
  return (series) => (cellOf(series) !== null && pattern.test(cellOf(series))) !== (sign === "!=");
}

function tokensOf(expression) {
  const found = [...expression.matchAll(new RegExp(TOKEN, "gy"))];
  const rest = expression.slice(found.map(([whole]) => whole).join("").length).trim();
  if (rest) throw new FilterError(`Cannot read “${rest}”: write KEY=VALUE, or a word to look for.`);
  if (found.length > MOST_TOKENS) throw new FilterError(`It is over the limit of ${MOST_TOKENS} terms and signs.`);
  return found.map(({ groups: { key, sign, value, text, mark } }) => {
    if (key) return comparison(key.replaceAll("-", "_"), sign, value);
    if (mark) return CONNECTIVES.get(mark) ?? mark;
    return ["and", "or", "not"].includes(text) ? text : mention(unquoted(text));
  });
}

function parseFilter(expression) {
  const tokens = tokensOf(expression.toLowerCase());
  const take = (word) => tokens[0] === word && tokens.shift();

  function anyOf() {
    const options = [allOf()];
    while (take("or")) options.push(allOf());
    return (series) => options.some((test) => test(series));
  }

  function allOf() {
    const terms = [term()];
    while (tokens.length && !["or", ")"].includes(tokens[0])) {
      take("and");
      terms.push(term());
    }
    return (series) => terms.every((test) => test(series));
  }

  function term() {
    if (take("not")) {
      const negated = term();
      return (series) => !negated(series);
    }
    if (take("(")) {
      const inner = anyOf();
      if (!take(")")) throw new FilterError("A “(” is not closed.");
      return inner;
    }
    if (typeof tokens[0] !== "function") throw new FilterError("A term such as dtype=bf16 is missing.");
    return tokens.shift();
  }

  const test = tokens.length ? anyOf() : () => true;
  if (tokens.length) throw new FilterError("A “)” has no “(”.");
  return test;
}

// The test that a search field holds. If it cannot be read, the field says why and nothing passes.
function filterOf(id) {
  const problem = byId(`${id}-problem`);
  byId(id).value = setting(id);
  problem.textContent = "";
  try {
    return parseFilter(setting(id));
  } catch (error) {
    if (!(error instanceof FilterError)) throw error;
    problem.textContent = error.message;
    return () => false;
  }
}
