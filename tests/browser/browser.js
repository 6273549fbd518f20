// What the browser tests share. A Rust test makes the world, and starts one of them in it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import axe from "axe-core";
import { chromium } from "playwright-core";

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

/** Gives `test` a page that is logged in. Any error in a console, or request to elsewhere, fails it. */
export async function browse(test) {
  const browser = await chromium.launch({ executablePath: sh("command -v chromium") });
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
  const errors = [];
  context.setDefaultTimeout(60_000);
  context.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  context.on("weberror", (error) => errors.push(error.error().stack));
  context.on("request", (it) => isLocal(it.url()) || errors.push(`asks for ${it.url()}`));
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

export function press(scope, name) {
  return scope.getByRole("button", { name, exact: true }).click();
}

export function follow(scope, name) {
  return scope.getByRole("link", { name, exact: true }).click();
}

export function sees(scope, text) {
  return scope.getByText(text).filter({ visible: true }).first().waitFor();
}
