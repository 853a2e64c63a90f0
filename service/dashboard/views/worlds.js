// Worlds and refs, and one world with what it changed and what that invalidated.

import { call } from "../api.js";
import {
  box,
  card,
  code,
  count,
  element,
  empty,
  failure,
  heading,
  link,
  place,
  table,
  tag,
  tree,
  words,
  worldLink,
} from "../elements.js";

/** The module of a whole image defines tens of thousands of things. */
const MOST_ROWS = 500;

/** @param {World[] | undefined} worlds @param {Ref[] | undefined} refs */
function worldTable(worlds, refs) {
  return table(worlds, "There is no world yet. A compile makes one.", [
    ["World", worldLink],
    ["Age", (it) => count(it.age), "number"],
    [
      "Refs",
      (it) => box("row", ...(refs ?? []).filter((ref) => ref.world.id === it.id).map((ref) => tag(ref.name))),
      "wide",
    ],
  ]);
}

/** @returns {Promise<Content[]>} */
async function list() {
  /** @type {[{worlds?: World[]}, {refs?: Ref[]}]} */
  const [{ worlds }, { refs }] = await Promise.all([call("worlds"), call("refs")]);
  const named = table(refs?.slice(0, MOST_ROWS), "No world has a name. `inferry ref set` gives one.", [
    ["Name", (it) => it.name, "wide"],
    ["World", (it) => worldLink(it.world)],
    ["Age", (it) => count(it.world.age), "number"],
  ]);
  return [heading("Worlds"), box("pair", card("Last used", worldTable(worlds, refs)), card("Refs", named))];
}

/** @param {World} parent @param {World} world */
async function invalidated(parent, world) {
  /** @type {{findings?: Finding[], needs?: object[]}} */
  const reply = await call("explain", {
    topic: "TOPIC_INVALIDATION",
    compile: { world: parent.id },
    changedWorld: world.id,
  });
  if (reply.needs) return empty("Only the client that made this world can say.");
  return tree(reply.findings?.slice(0, MOST_ROWS), "Nothing that was compiled before it, in the default context.");
}

/** @param {string} id @returns {Promise<Content[]>} */
async function one(id) {
  const route = `worlds/${encodeURIComponent(id)}`;
  /** @type {[{worlds?: World[], refs?: Ref[]}, {world: World, base: World, differences?: Difference[]}]} */
  const [history, { world, base, differences = [] }] = await Promise.all([
    call(`${route}/history?limit=100`),
    call(`${route}/diff`),
  ]);
  // Each new function also adds a type and a binding, which would crowd its methods out.
  const rank = (/** @type {Difference} */ it) => Number(it.definition !== "DEFINITION_KIND_METHOD");
  differences.sort((a, b) => rank(a) - rank(b));
  const changes = table(differences.slice(0, MOST_ROWS), "Nothing, or only where methods stand.", [
    ["Change", (it) => tag(`${words(it.kind, "DIFFERENCE_KIND_")} ${words(it.definition, "DEFINITION_KIND_")}`)],
    ["Definition", (it) => code(it.name), "wide"],
    ["Place", place],
  ]);
  return [
    heading(
      element("span", {}, "World ", code(world.id.slice(0, 10)), `, age ${world.age ?? 0}`),
      (base.age ?? 0) > 0 && link(`worlds/${base.id}`, "Parent"),
    ),
    card("What it invalidated", await invalidated(base, world).catch(failure)),
    card(
      "What it changed",
      changes,
      differences.length > MOST_ROWS && empty(`And ${count(differences.length - MOST_ROWS)} more.`),
    ),
    card("History", worldTable(history.worlds, history.refs)),
  ];
}

/** @type {View} */
export function worlds([id]) {
  return id ? one(id) : list();
}
