// Highlights the text form.

import { box, element, span } from "./elements.js";

const KEYWORDS =
  "function|end|return|goto|branch|phi|pi|phic|upsilon|invoke|as|new|enter|leave|unreachable|opaque|copy|where";

const TOKEN = new RegExp(
  [
    String.raw`(?<literal>"(?:[^"\\]|\\.)*"|(?<![\w%])-?\d[\w.]*)`,
    String.raw`(?<comment>(?:^|\s)(?:#|//) .*)`,
    String.raw`(?<value>%\w+)`,
    String.raw`(?<type>(?<=^[+~-]?\s*%\d+)::.*?(?= = )|::[\w.]+)`,
    String.raw`(?<keyword>@\w+|\b(?:${KEYWORDS})\b(?!\())`,
  ].join("|"),
  "g",
);

/** @param {string} line @returns {Content[]} */
export function highlight(line) {
  const parts = [];
  let end = 0;
  for (const match of line.matchAll(TOKEN)) {
    const kind = Object.entries(match.groups ?? {}).find(([, text]) => text !== undefined)?.[0] ?? "";
    parts.push(line.slice(end, match.index), span(kind, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, line.slice(end)];
}

/** @type {Record<string, string>} */
const EDITS = { "+": "inserted", "-": "erased", "~": "changed" };

/** Code, or a pass's edits to it. @param {string} text */
export function listing(text) {
  const lines = text
    .trimEnd()
    .split("\n")
    .map((line) => box(EDITS[line.charAt(0)] ?? "", ...highlight(line || " ")));
  return element("pre", { tabIndex: 0 }, ...lines);
}
