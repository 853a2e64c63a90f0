// Builds the page's elements. Strings always become text nodes, so no name can pass for markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {object} properties @param {Content[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties).append(...present(children));
  return made;
}

/** @param {Content[]} children */
export const present = (children) => children.filter((child) => child !== false && child !== undefined);

/** @param {string} className @param {Content[]} children */
export const box = (className, ...children) => element("div", { className }, ...children);

/** @param {string} className @param {Content[]} children */
export const span = (className, ...children) => element("span", { className }, ...children);

/** @param {string} text @param {string} [tone] */
export const tag = (text, tone = "") => span(`tag ${tone}`, text);

/** @param {string} text */
export const code = (text) => element("code", {}, text);

/** @param {string} path @param {Content[]} children */
export const link = (path, ...children) => element("a", { href: `#/${path}` }, ...children);

/** @param {string} text */
export const empty = (text) => element("p", { className: "empty" }, text);

/** @param {unknown} error */
export const failure = (error) =>
  element("pre", { className: "error", role: "alert" }, error instanceof Error ? error.message : String(error));

/** @param {string} title @param {Content[]} children */
export const card = (title, ...children) =>
  element("section", {}, title !== "" && element("h2", {}, title), ...children);

/** @param {Content} title @param {Content[]} beside */
export const heading = (title, ...beside) => box("row spread", element("h1", {}, title), ...beside);

/** @param {[name: string, value: Content][]} entries @param {string} [className] */
export function facts(entries, className = "") {
  const known = entries.filter(([, value]) => value);
  return element(
    "dl",
    { className },
    ...known.map(([name, value]) => box("", element("dt", {}, name), element("dd", {}, value))),
  );
}

/** @param {string} label @param {[name: string, path: string, isCurrent: boolean][]} choices */
export function tabs(label, choices) {
  const links = choices.map(([name, path, isCurrent]) =>
    Object.assign(link(path, name), { ariaCurrent: isCurrent ? "page" : null }),
  );
  return element("nav", { ariaLabel: label }, ...links);
}

/**
 * @template Row
 * @param {Row[] | undefined} rows @param {string} whenEmpty
 * @param {[title: string, cell: (row: Row) => Content, className?: string][]} columns
 */
export function table(rows, whenEmpty, columns) {
  if (!rows?.length) return empty(whenEmpty);
  const head = element(
    "tr",
    {},
    ...columns.map(([title, , className = ""]) => element("th", { className, scope: "col" }, title)),
  );
  const body = rows.map((row) =>
    element("tr", {}, ...columns.map(([, cell, className = ""]) => element("td", { className }, cell(row)))),
  );
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
}

/** The end of an enum's name, as words. @param {string} name @param {string} prefix */
export const words = (name, prefix) => name.replace(prefix, "").replaceAll("_", " ").toLowerCase();

/** @param {Located} located */
export function place({ file, line }) {
  return element(
    "span",
    { className: "faint", title: file ?? "" },
    file ? `${file.split("/").pop()}:${line ?? 0}` : "",
  );
}

/** @type {Record<string, string>} */
const TONES = { VERDICT_INLINED: "good", VERDICT_HIT: "good", VERDICT_NOT_INLINED: "warn", VERDICT_CHANGED: "bad" };

/** The server's words, with its quotes as code and its worlds as links. @param {string} text */
const sentence = (text) =>
  text.split(/(`[^`]*`|(?<=world )[0-9a-f]{64})/).map((part, at) => {
    if (at % 2 === 0) return part;
    return part.startsWith("`") ? code(part.slice(1, -1)) : worldLink({ id: part });
  });

/** @param {Finding[] | undefined} findings @param {string} whenEmpty */
export function tree(findings, whenEmpty) {
  if (!findings?.length) return empty(whenEmpty);
  const items = findings.map((it) => {
    const verdict = tag(words(it.verdict, "VERDICT_"), TONES[it.verdict]);
    const item = element("li", {}, verdict, " ", code(it.subject), " ", ...sentence(it.reason ?? ""), " ", place(it));
    item.style.paddingLeft = `${Math.min(it.depth ?? 0, 24) * 18}px`;
    return item;
  });
  return element("ul", { className: "tree" }, ...items);
}

/** @param {number} [seconds] */
export function duration(seconds = 0) {
  const [scale, unit] = seconds >= 1 || seconds === 0 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

/** @param {number | string} [number] */
export const count = (number = 0) => Number(number).toLocaleString("en");

/** @param {string} milliseconds */
export const moment = (milliseconds) => new Date(Number(milliseconds)).toLocaleString("sv");

/** @param {World} world */
export const worldLink = (world) => link(`worlds/${world.id}`, code(world.id.slice(0, 10)));
