// The whole fleet over time.

import { call } from "../api.js";
import { chart } from "../charts.js";
import {
  box,
  card,
  code,
  count,
  duration,
  empty,
  facts,
  heading,
  moment,
  place,
  table,
  tabs,
  tag,
} from "../elements.js";

/** @type {[string, string][]} */
const SPANS = [
  ["5 minutes", "300"],
  ["15 minutes", "900"],
  ["Hour", "3600"],
  ["Day", "86400"],
  ["Week", "604800"],
];

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** @param {Period} it */
const hits = (it) => (it.fromMemory ?? 0) + (it.fromDatabase ?? 0);

/** @param {Period} it */
const served = (it) => hits(it) + (it.compiled ?? 0);

/** @param {number} share */
const percent = (share) => `${Math.round(100 * share)}%`;

/** The bound that this share of the requests kept to. @param {number[]} counts @param {number[]} bounds @param {number} share */
function quantile(counts, bounds, share) {
  let left = share * sum(counts);
  return left === 0 ? null : (bounds[counts.findIndex((count) => (left -= count) <= 0)] ?? null);
}

/** @param {Overview} overview */
function charts({ periods: all, periodSeconds, passes, latencyBounds }) {
  // A server that has only just started gets the whole width.
  const periods = all.slice(Math.max(0, Math.min(all.findIndex((it) => it.requests) - 1, all.length - 12)));
  const times = periods.map((it) => Number(it.start) / 1000);
  /** @param {string} title @param {[string, (period: Period) => number | null][]} series @param {(value: number) => string} format @param {number} [top] */
  const over = (title, series, format, top) =>
    card(
      title,
      chart(
        title,
        times,
        series.map(([label, of]) => [label, periods.map(of)]),
        format,
        top,
      ),
    );
  /** @param {(period: Period) => number} part @returns {(period: Period) => number | null} */
  const shareOf = (part) => (it) => (served(it) > 0 ? part(it) / served(it) : null);
  return box(
    "pair",
    over(
      "Requests a second",
      [
        ["all", (it) => (it.requests ?? 0) / periodSeconds],
        ["errors", (it) => (it.errors ?? 0) / periodSeconds],
      ],
      (it) => count(it.toPrecision(3)),
    ),
    over(
      "Latency",
      [0.5, 0.95, 0.99].map((share) => [`p${100 * share}`, (it) => quantile(it.latencies, latencyBounds, share)]),
      duration,
    ),
    over(
      "Hit rate",
      [
        ["all", shareOf(hits)],
        ["from the database", shareOf((it) => it.fromDatabase ?? 0)],
      ],
      percent,
      1,
    ),
    over(
      `Time by pass, in each ${periodSeconds} s`,
      passes.map((pass, at) => [pass, (it) => it.passSeconds[at] ?? 0]),
      duration,
    ),
  );
}

/** @param {Overview} overview */
function totals({ periods, passes, latencyBounds }) {
  const byPass = passes.map((_, at) => sum(periods.map((it) => it.passSeconds[at] ?? 0)));
  const latencies = latencyBounds.map((_, at) => sum(periods.map((it) => it.latencies[at] ?? 0)));
  const [instances, slowest, p95] = [
    sum(periods.map(served)),
    Math.max(...byPass),
    quantile(latencies, latencyBounds, 0.95),
  ];
  return facts(
    [
      ["Requests", count(sum(periods.map((it) => it.requests ?? 0)))],
      ["Errors", count(sum(periods.map((it) => it.errors ?? 0)))],
      ["95% within", p95 !== null && duration(p95)],
      ["Hit rate", instances > 0 && percent(sum(periods.map(hits)) / instances)],
      ["Time in passes", duration(sum(byPass))],
      ["Slowest pass", slowest > 0 && `${passes[byPass.indexOf(slowest)]}, ${percent(slowest / sum(byPass))}`],
    ],
    "large",
  );
}

/** @type {View} */
export async function overview(_, query) {
  const seconds = query.get("seconds") ?? "900";
  /** @type {Overview} */
  const reply = await call(`overview?${new URLSearchParams({ seconds })}`);
  const isIdle = !reply.periods.some((it) => it.requests || served(it));
  return [
    heading(
      "Overview",
      tabs(
        "Span",
        SPANS.map(([name, length]) => [name, `overview?seconds=${length}`, length === seconds]),
      ),
    ),
    card("", isIdle ? empty("There were no requests in this span. Try the playground.") : totals(reply)),
    !isIdle && charts(reply),
    card(
      "Costliest methods",
      table(reply.methods, "Nothing was compiled in this span.", [
        ["Method", (it) => code(it.method), "wide"],
        ["Place", place],
        ["Own time", (it) => duration(it.seconds), "number"],
      ]),
    ),
    card(
      "Workers and front ends",
      table(reply.processes, "No process has reported.", [
        ["Name", (it) => it.name],
        ["Role", (it) => it.role],
        ["State", (it) => (it.up ? tag("up", "good") : tag("down", "bad"))],
        ["Started", (it) => moment(it.started)],
        ["Version", (it) => it.version],
        ["Busy threads", (it) => `${it.busy ?? 0} of ${it.threads}`, "number"],
        ["Waiting", (it) => count(it.waiting), "number"],
        ["Compiler", (it) => `${count(Math.round(Number(it.compilerBytes ?? 0) / 2 ** 20))} MiB`, "number"],
      ]),
    ),
  ];
}
