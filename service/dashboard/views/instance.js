// A code instance: its typed IR, what each pass did, and what was inlined.

import { call } from "../api.js";
import { highlight, listing } from "../code.js";
import {
  box,
  card,
  code,
  element,
  empty,
  facts,
  heading,
  link,
  place,
  span,
  tabs,
  tag,
  tree,
  worldLink,
} from "../elements.js";

/** @param {CodeLine} line @param {string} callee The path of the instance that it would invoke. */
function row(line, callee) {
  const frames = (line.origin ?? "").split("\n");
  const origin = element(
    "td",
    { className: "faint", title: line.origin ?? "" },
    frames.at(-1)?.replace(/^.* at (.*\/)?/, ""),
  );
  const marks = [
    line.dynamic && tag("dynamic call", "bad"),
    line.unstable && tag("unstable", "warn"),
    line.invokes && link(callee, "callee"),
  ];
  const text = element("td", { className: line.unstable ? "wide unstable" : "wide" }, ...highlight(line.text));
  return element(
    "tr",
    {},
    element("td", {}, line.label && `${line.label}:`),
    text,
    element("td", {}, box("row", ...marks)),
    origin,
  );
}

/** @param {string} id @param {URLSearchParams} query @returns {Promise<Content[]>} */
export async function instance(id, query) {
  const [calls, shown] = [query.get("calls")?.split(".").filter(Boolean) ?? [], query.get("show") ?? "code"];
  /** @type {Inspection} */
  const it = await call(
    `compiles/${encodeURIComponent(id)}/instance?${new URLSearchParams({ calls: calls.join(".") })}`,
  );
  /** @param {(string | number)[]} calls */
  const path = (calls, show = "code") =>
    `compiles/${id}/instance?${new URLSearchParams({ calls: calls.join("."), show })}`;
  /** @type {[key: string, name: string, content: () => Content][]} */
  const parts = [
    [
      "code",
      "Typed IR",
      () =>
        element("table", { className: "listing" }, ...it.lines.map((line) => row(line, path([...calls, line.number])))),
    ],
    ["inlining", "Inlining", () => tree(it.inlining, "It makes no calls.")],
  ];
  it.passes.forEach(({ pass, text }, at) =>
    parts.push([
      `pass-${at}`,
      pass === "infer" ? "After infer" : `Diff: ${pass}`,
      () => (text ? listing(text) : empty("This pass changed nothing.")),
    ]),
  );
  const callers = it.trail.slice(0, -1).flatMap((name, depth) => ["›", link(path(calls.slice(0, depth)), code(name))]);
  return [
    box("row faint", link(`compiles/${id}`, "Compile"), ...callers),
    heading(code(it.trail.at(-1) ?? "")),
    card(
      "",
      facts([
        [
          "Returns",
          span(it.concrete ? "good" : "bad", code(it.returnType), " ", !it.concrete && tag("unstable", "warn")),
        ],
        ["Method", place(it)],
        ["World", worldLink(it.world)],
        ["Instructions", String(it.lines.length)],
        ["Dynamic calls", String(it.lines.filter((line) => line.dynamic).length)],
      ]),
    ),
    tabs(
      "Parts",
      parts.map(([key, name]) => [name, path(calls, key), key === shown]),
    ),
    card("", parts.find(([key]) => key === shown)?.[2]() ?? empty("There is no such part.")),
  ];
}
