// Edits an example and compiles it. The text is kept for as long as the tab.

import { Refusal, call } from "../api.js";
import { listing } from "../code.js";
import { box, card, duration, element, empty, failure, heading, link, tabs } from "../elements.js";

const EXAMPLES = ["dispatch.ir", "unions.ir", "loop.ir", "closures.ir", "autoclosure.sil"];

/** Selects the line that an error is about. @param {HTMLTextAreaElement} editor @param {string} path @param {string} message */
function pointAt(editor, path, message) {
  const number = parseInt(message.split(`${path}:`)[1] ?? "");
  const lines = editor.value.split("\n").slice(0, number);
  if (lines.length === 0) return;
  const end = lines.join("\n").length;
  editor.focus();
  editor.setSelectionRange(end - (lines.at(-1)?.length ?? 0), end);
}

/** @param {HTMLTextAreaElement} editor @param {string} path @returns {Promise<Node[]>} */
async function compile(editor, path) {
  try {
    /** @type {CompileResponse} */
    const reply = await call("compile", { files: [{ path, text: editor.value }], timings: true });
    const text = reply.sil?.text ?? reply.instances?.map((it) => it.text).join("\n");
    const seconds = (reply.passes ?? []).reduce((sum, it) => sum + (it.seconds ?? 0), 0);
    const note = element(
      "p",
      { className: "empty" },
      `${seconds ? `${duration(seconds)} in passes` : "From the cache"}. `,
      link("compiles", "Recent compiles"),
    );
    return text ? [listing(text), note] : [empty("There is nothing to compile. Add a method.")];
  } catch (error) {
    if (error instanceof Refusal) pointAt(editor, path, error.message);
    return [failure(error)];
  }
}

/** @type {View} */
export async function playground([path = "dispatch.ir"]) {
  if (!EXAMPLES.includes(path)) throw new Error("There is no such example.");
  // A token may be needed, and this is where it is asked for.
  const [, example] = await Promise.all([call("refs"), fetch(`dashboard/examples/${path}`).then((it) => it.text())]);
  const editor = element("textarea", {
    value: sessionStorage.getItem(path) ?? example,
    spellcheck: false,
    ariaLabel: "Source",
  });
  const result = element("div", { ariaLive: "polite" }, empty("Press Compile, or Ctrl+Enter."));
  const run = async () => result.replaceChildren(...(await compile(editor, path)));
  editor.oninput = () => sessionStorage.setItem(path, editor.value);
  editor.onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && run());
  const reset = () => {
    sessionStorage.removeItem(path);
    editor.value = example;
  };
  const buttons = box(
    "row",
    element("button", { onclick: run }, "Compile"),
    element("button", { onclick: reset }, "Reset"),
  );
  return [
    heading(
      "Playground",
      tabs(
        "Examples",
        EXAMPLES.map((name) => [name, `playground/${name}`, name === path]),
      ),
    ),
    box("pair", card("Source", editor, buttons), card("Result", result)),
  ];
}
