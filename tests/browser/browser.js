// What the browser tests share. A Rust test makes the world, and starts one of them in it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import axe from "axe-core";
import { chromium } from "playwright-core";

const MAX_CLICKS = 5;

export const address = process.env.DASHBOARD;
export const origin = new URL(address).origin;

/** Runs a shell script in the world's repository, and gives its output. */
export function sh(script) {
  return execFileSync("bash", ["-euc", script], { encoding: "utf8", stdio: "pipe" }).trimEnd();
}

export function entry(name) {
  return JSON.parse(sh(`withy show ${name} --json`));
}

/** The origins that a page may ask. A test adds that of a server of its own. */
export const origins = new Set([origin]);

function isLocal(url) {
  return origins.has(new URL(url).origin);
}

// A log may be cut to its last lines, so the step that failed comes last.
process.on("uncaughtException", (error) => {
  console.error(error);
  const script = process.argv[1];
  const lines = readFileSync(script, "utf8").split("\n");
  const frames = String(error.stack).split(`${script}:`).slice(1);
  console.error(String(error.message).split("\n")[0]);
  for (const number of frames.map((frame) => Number.parseInt(frame, 10))) {
    const step = lines[number - 1].trim();
    if (!step.startsWith("await browse(")) console.error(`${script}:${number}: ${step}`);
  }
  process.exit(1);
});

/** Runs in each page, and notes whether the last click was lost because its target had moved. */
function watchClicks() {
  let pressed;
  addEventListener("pointerdown", ({ target }) => {
    pressed = target.closest("a, button, summary, label") ?? target;
    window.isClickLost = true;
  });
  // This runs after the page's own listeners, which hold back a click on a button that has moved.
  addEventListener("click", (event) => {
    const isHeldBack = event.defaultPrevented && pressed?.matches("form[method=post] button");
    if (event.composedPath().includes(pressed) && !isHeldBack) window.isClickLost = false;
  });
}

/** Gives `test` a page that is logged in. Any error in a console, or request to elsewhere, fails it. */
export async function browse(test) {
  const browser = await chromium.launch({ executablePath: sh("command -v chromium") });
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
  const errors = [];
  context.setDefaultTimeout(60_000);
  context.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  context.on("weberror", (error) => errors.push(error.error().stack));
  context.on("request", (it) => isLocal(it.url()) || errors.push(`asks for ${it.url()}`));
  await context.addInitScript(watchClicks);
  const page = await context.newPage();
  try {
    await page.goto(address);
    await page.locator("#main").waitFor();
    await test(page, errors);
    assert.deepEqual(errors, []);
  } catch (error) {
    console.error(errors, page.url(), await page.locator("body").ariaSnapshot());
    throw error;
  } finally {
    await browser.close();
  }
}

/** What axe-core finds on the page, if it is serious or worse. */
export async function findings(page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() =>
    window.axe.run({ resultTypes: ["violations"], preload: false }),
  );
  const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  return serious.flatMap(({ id, nodes }) =>
    nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`),
  );
}

export async function audit(page) {
  assert.deepEqual(await findings(page), []);
}

/**
 * Clicks `target`, and again if an update moved it at that moment, as a user would. Playwright checks
 * only where the mouse goes down, and takes a click that is then lost for a success.
 */
export async function click(target) {
  // If the page has gone, the click has worked.
  const isLost = () =>
    target
      .page()
      .evaluate(() => window.isClickLost)
      .catch(() => false);
  for (let clicks = 0; clicks < MAX_CLICKS; clicks++) {
    await target.click();
    if (!(await isLost())) return;
  }
  assert.fail(`${target} takes no click`);
}

export function press(scope, name) {
  return click(scope.getByRole("button", { name, exact: true }));
}

export function follow(scope, name) {
  return click(scope.getByRole("link", { name, exact: true }));
}

export function sees(scope, text) {
  return scope.getByText(text).filter({ visible: true }).first().waitFor();
}
