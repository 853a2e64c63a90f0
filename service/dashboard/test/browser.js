// browser.js MARKUP URL TOKEN: goes through every view of a server that has compiled the Julia corpus, and a method named
// MARKUP. CHROMIUM names the browser. If SCREENSHOTS names a folder, each view is saved there, light and dark.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [markup, url, token] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
page.setDefaultTimeout(30_000);

let problems = [];
page.on("console", (message) => ["error", "warning"].includes(message.type()) && problems.push(message.text()));
page.on("pageerror", (error) => problems.push(error.message));
page.on("dialog", (dialog) => problems.push(`a dialog: ${dialog.message()}`));
page.on("request", (request) => request.url().startsWith(url) || problems.push(`a request to ${request.url()}`));

const shows = (text) => page.locator("main", { hasText: text }).waitFor();

async function view(name, ...texts) {
  for (const text of texts) await shows(text);
  assert.equal(await page.locator("main img").count(), 0, name);
  assert.deepEqual(problems, [], name);
  for (const colorScheme of process.env.SCREENSHOTS ? ["dark", "light"] : []) {
    await page.emulateMedia({ colorScheme });
    await page.waitForTimeout(500);
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${colorScheme}.png` });
  }
}

/** The browser itself logs each refused request. */
async function refused(name, text, status) {
  await shows(text);
  problems = problems.filter((problem) => !problem.includes(`status of ${status}`));
  await view(name);
}

/** By keyboard alone. */
async function follow(name) {
  await page.getByRole("link", { name }).first().focus();
  await page.keyboard.press("Enter");
}

async function filter(text) {
  // Text typed before the list is drawn again would be lost.
  await follow("Worlds");
  await shows("Last used");
  await follow("Compiles");
  await page.getByRole("searchbox").fill(text);
  await page.keyboard.press("Enter");
  await page.waitForFunction(
    (text) => [...document.querySelectorAll("td.wide")].every((it) => it.textContent.includes(text)),
    text,
  );
}

try {
  // The server hears of the new token within a second.
  await page.request.get(`${url}/v1/refs`, { headers: { authorization: `Bearer ${token}` } });
  await page.goto(url);
  await refused("sign-in", "needs a token", 401);
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  await view("overview", "Slowest pass", "front end", "Own time");
  assert.equal(await page.locator("canvas").count(), 4);
  await follow("Week");
  await view("week", "in each 1800 s");

  await follow("Compiles");
  await view("compiles", "miss: never seen", markup);
  await filter("no such thing");
  await view("no-compiles", "No recent compile has this");
  await filter("<img");
  await follow(markup);
  await view("markup", "Why it missed", markup);
  await follow("Inspect the code");
  await view("markup-instance", "Typed IR", markup);

  await filter("simulate(");
  await follow("simulate(");
  await view("compile", "Waterfall", "outdated", "norm2");
  await page.locator("dd a").click();
  await view("world", "replaced method", "affected simulate(Int64)", "History");
  await follow("Parent");
  await view("parent", "added method");
  await follow("Worlds");
  await view("worlds", "Last used", "No world has a name");

  await filter("calculate(");
  await follow("calculate(");
  await follow("Inspect the code");
  await view("instance", "Typed IR", "unstable");
  await page
    .locator("tr", { hasText: /invoke value\(.*Vector|invoke value\(.*Array/ })
    .getByRole("link")
    .click();
  await view("callee", "dynamic call");
  await page.reload();
  await follow("Inlining");
  await view("inlining", "not inlined");
  await follow("Diff: inline");
  await page.locator(".inserted").first().waitFor();
  await view("diff");

  await follow("Playground");
  await page.getByLabel("Source").press("Control+Enter");
  await view("playground", "in passes");
  await page.getByLabel("Source").fill("f(%x) = 1\ng(%x) = missing(%x)");
  await page.getByRole("button", { name: "Compile" }).click();
  await refused("playground-error", "dispatch.ir:2", 400);
  assert.equal(await page.getByLabel("Source").evaluate((it) => it.selectionStart), 10);

  for (const path of ["compiles/0", "compiles/0/instance", "worlds/a%20b", "overview?seconds=x"]) {
    await page.goto(`${url}/#/nowhere`);
    await shows("no such view");
    await page.goto(`${url}/#/${path}`);
    await page.waitForLoadState("networkidle");
    await refused("error", "cannot be shown", 400);
  }
} catch (error) {
  console.error(page.url(), problems, (await page.locator("main").innerText()).slice(0, 3000));
  throw error;
} finally {
  await browser.close();
}
