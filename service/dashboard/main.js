// Shows the view that the URL names, or why it cannot be shown.

import { Refusal, hasToken, setToken } from "./api.js";
import { card, element, empty, failure, heading, present } from "./elements.js";
import { compiles } from "./views/compiles.js";
import { overview } from "./views/overview.js";
import { playground } from "./views/playground.js";
import { worlds } from "./views/worlds.js";

const REFRESH_MILLISECONDS = 5000;

const VIEWS = new Map(Object.entries({ overview, compiles, worlds, playground }));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const signOut = /** @type {HTMLElement} */ (document.querySelector("#sign-out"));

/** Counts navigations, so that a slow view cannot replace a later one. */
let turn = 0;
let refresh = 0;

/** @param {Refusal} refusal @returns {Content[]} */
function signIn(refusal) {
  const input = element("input", { type: "password", required: true, size: 40, autocomplete: "off" });
  const form = element(
    "form",
    { className: "row" },
    element("label", {}, "Token ", input),
    element("button", {}, "Sign in"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    setToken(input.value.trim());
    show(false);
  };
  return [heading("This server needs a token"), card("", form, hasToken() && failure(refusal))];
}

/** @param {unknown} error @returns {Content[]} */
function problem(error) {
  if (error instanceof Refusal && error.reason === "UNAUTHENTICATED") return signIn(error);
  return [
    heading("This view cannot be shown", element("button", { onclick: () => show(false) }, "Try again")),
    card("", failure(error)),
  ];
}

/** @param {boolean} isRefresh */
async function show(isRefresh) {
  const own = ++turn;
  clearTimeout(refresh);
  const [path = "", query] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, ...parts] = (path || "overview").split("/");
  for (const link of document.querySelectorAll("header nav a"))
    link.ariaCurrent = link.getAttribute("href") === `#/${name}` ? "page" : null;
  main.ariaBusy = "true";
  const view = VIEWS.get(name ?? "") ?? (async () => [heading("There is no such view"), empty("Choose one above.")]);
  const render = async () => view(parts.map(decodeURIComponent), new URLSearchParams(query));
  const content = await render().catch(problem);
  if (own !== turn) return;
  const focused = main.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  main.replaceChildren(...present(content));
  main.ariaBusy = "false";
  document.title = `${main.querySelector("h1")?.textContent} · Inferry`;
  signOut.hidden = !hasToken();
  // The keyboard stays where it was, if that place is still there.
  const again = [...main.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused);
  if (again || (!isRefresh && own > 1)) (again ?? main).focus({ preventScroll: true });
  if (!isRefresh && !again) scrollTo(0, 0);
  if (view === overview && !main.querySelector("form")) refresh = setTimeout(() => show(true), REFRESH_MILLISECONDS);
}

signOut.onclick = () => {
  setToken(null);
  show(false);
};
addEventListener("hashchange", () => show(false));
// A chart is drawn in the colours of its time.
matchMedia("(prefers-color-scheme: dark)").onchange = () => main.querySelector("canvas") && show(true);
show(false);
