// Recent compiles, and one of them with its waterfall and its miss.

import { call } from "../api.js";
import { bar } from "../charts.js";
import {
  card,
  code,
  count,
  duration,
  element,
  facts,
  failure,
  heading,
  link,
  moment,
  table,
  tag,
  tree,
  words,
  worldLink,
} from "../elements.js";
import { instance } from "./instance.js";

/** @param {CompileRecord} it */
function outcome(it) {
  if (it.error) return tag("failed", "bad");
  if (it.cause) return tag(`miss: ${words(it.cause, "")}`, "warn");
  if (it.cache) return tag(words(it.cache, "CACHE_OUTCOME_"), "good");
  return tag(it.world ? "asked the client" : "SIL");
}

/** @param {string} filter @returns {Promise<Content[]>} */
async function list(filter) {
  /** @type {{compiles?: CompileRecord[]}} */
  const reply = await call(`compiles?${new URLSearchParams({ filter })}`);
  const input = element("input", {
    type: "search",
    value: filter,
    ariaLabel: "Part of a signature",
    placeholder: "Part of a signature",
  });
  const form = element("form", { className: "row", role: "search" }, input, element("button", {}, "Filter"));
  form.onsubmit = (event) => {
    event.preventDefault();
    location.hash = `#/compiles?${new URLSearchParams({ filter: input.value })}`;
  };
  return [
    heading("Recent compiles", form),
    card(
      "",
      table(
        reply.compiles,
        filter ? "No recent compile has this in its signature." : "Nothing has been compiled yet.",
        [
          ["When", (it) => moment(it.time)],
          ["Signature", (it) => link(`compiles/${it.id}`, code(it.signature)), "wide"],
          ["Outcome", outcome],
          ["World", (it) => it.world && worldLink(it.world)],
          ["Inferred", (it) => count(it.inferred), "number"],
          ["Time", (it) => duration(it.seconds), "number"],
        ],
      ),
    ),
  ];
}

/** @param {string} id @returns {Promise<Content[]>} */
async function one(id) {
  /** @type {{compile: CompileRecord, miss?: Finding[]}} */
  const { compile, miss } = await call(`compiles/${encodeURIComponent(id)}`);
  const whole = compile.seconds || 1;
  const series = (/** @type {string} */ pass) => compile.passes.findIndex((it) => it.pass === pass);
  let end = 0;
  const passes = compile.passes
    .filter((it) => it.seconds)
    .map((it) => ({ ...it, endedSeconds: (end += it.seconds ?? 0) }));
  const rest = { pass: "cache and bookkeeping", seconds: Math.max(0, whole - end), endedSeconds: whole };
  /** @type {PassFigures[]} */
  const rows = [...passes, rest];
  /** @param {{pass: string, seconds?: number, endedSeconds?: number}} it */
  const timeline = ({ pass, seconds = 0, endedSeconds = 0 }) =>
    bar((endedSeconds - seconds) / whole, seconds / whole, series(pass));
  return [
    heading(
      code(compile.signature),
      compile.request && !compile.error && link(`compiles/${id}/instance`, "Inspect the code"),
    ),
    card(
      "",
      facts([
        ["Outcome", outcome(compile)],
        ["Time", duration(compile.seconds)],
        ["Instances inferred", count(compile.inferred)],
        ["Reused", count(compile.reused)],
        ["World", compile.world && worldLink(compile.world)],
        ["Age", compile.world && count(compile.world.age)],
        ["Context", compile.context && code(compile.context.slice(0, 10))],
        ["When", moment(compile.time)],
        ["Where", compile.process],
        ["Trace", compile.traceId && code(compile.traceId)],
      ]),
    ),
    compile.error !== undefined && card("Error", failure(compile.error)),
    card(
      "Why it missed the cache",
      tree(miss, compile.cause ? "Its world is no longer stored." : "There is no miss to explain."),
    ),
    card(
      "Passes, each with its total over all callees",
      table(rows, "No pass ran.", [
        ["Pass", (it) => it.pass],
        ["Waterfall", timeline, "wide"],
        ["Time", (it) => duration(it.seconds), "number"],
        ["Instructions before", (it) => it.instructionsBefore && count(it.instructionsBefore), "number"],
        ["After", (it) => it.instructionsAfter && count(it.instructionsAfter), "number"],
      ]),
    ),
    card(
      "Slowest instances",
      table(
        compile.slowest?.toSorted((a, b) => (b.seconds ?? 0) - (a.seconds ?? 0)),
        "No instance was worked on.",
        [
          ["Instance", (it) => code(it.signature), "wide"],
          ["Pass", (it) => it.pass],
          ["When", timeline],
          ["Own time", (it) => duration(it.seconds), "number"],
        ],
      ),
    ),
  ];
}

/** @type {View} */
export function compiles([id, part], query) {
  if (!id) return list(query.get("filter") ?? "");
  return part === "instance" ? instance(id, query) : one(id);
}
