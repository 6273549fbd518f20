// The browser's share of the dashboard benchmark.

import { setTimeout as pause } from "node:timers/promises";
import { browse, origin, sh } from "./browser.js";

const ROUNDS = 21;
const withy = process.env.WITHY;

function report(label, times, target) {
  const median = times.toSorted((a, b) => a - b)[times.length >> 1];
  const range = `(${Math.min(...times).toFixed(0)} to ${Math.max(...times).toFixed(0)})`;
  console.log(`  ${label.padEnd(44)} ${median.toFixed(1).padStart(8)} ms ${range}`);
  if (target) console.log(`  target, under ${target} ms: ${median < target ? "met" : "MISSED"}`);
}

/** From the start of `act` to the frame in which the page has `text`, or else no longer has it. */
async function delay(page, act, text, present) {
  await pause(300);
  const shown = page.evaluate(
    ([text, present]) =>
      new Promise((resolve) => {
        const watcher = new MutationObserver(() => {
          if (document.body.textContent.includes(text) !== present) return;
          watcher.disconnect();
          requestAnimationFrame(() => resolve(Date.now()));
        });
        watcher.observe(document.body, { subtree: true, childList: true, characterData: true });
      }),
    [text, present],
  );
  await page.evaluate(() => {});
  const start = Date.now();
  sh(act);
  return (await shown) - start;
}

await browse(async (page) => {
  console.log(
    `In Chromium, from the start of a command to the frame that shows it; median of ${ROUNDS}`,
  );
  const [changes, lines] = [[], []];
  await page.goto(`${origin}/`);
  const { id } = JSON.parse(
    sh(`${withy} run -d --json --name talks -- sh -c 'touch said; tail -f said'`),
  )[0];
  await page.getByRole("row", { name: /talks.*running/ }).waitFor();
  for (let round = 0; round < ROUNDS; round++) {
    changes.push(
      await delay(
        page,
        `${withy} ${round % 2 ? "release" : "hold"} ${id}`,
        "held",
        round % 2 === 0,
      ),
    );
  }
  report("a change of a record, on the overview", changes, 200);
  await page.goto(`${origin}/trees/${id}`);
  const said = `${sh(`${withy} path ${id}`)}/said`;
  for (let round = 0; round < ROUNDS; round++) {
    lines.push(await delay(page, `echo line-${round}. >> ${said}`, `line-${round}.`, true));
  }
  report("a line of output, on its job's page", lines, 200);
  sh(`${withy} stop ${id}`);

  console.log("In Chromium, until it shows, and the longest that the page is busy; median of 5");
  await page.addInitScript(() => {
    window.longest = 0;
    new PerformanceObserver((list) => {
      window.longest = Math.max(window.longest, ...list.getEntries().map((it) => it.duration));
    }).observe({ type: "long-animation-frame", buffered: true });
  });
  for (const [label, path, selector] of [
    ["a diff of 1 file", "/trees/first/diff", ".patch"],
    ["a diff of 5,000 files", "/trees/wide/diff", ".patch"],
    ["100 MB of raw output", "/trees/loud/raw", "pre.log"],
    ["100 MB of activity", "/trees/loud", ".activity pre"],
  ]) {
    const [opening, busy] = [[], []];
    for (let round = 0; round < 5; round++) {
      await page.goto(origin + path, { waitUntil: "commit" });
      await page.waitForFunction((selector) => document.querySelector(selector), selector);
      opening.push(await page.evaluate(() => performance.now()));
      await pause(500);
      busy.push(await page.evaluate(() => window.longest));
    }
    report(label, opening);
    report("  busy (0 is under 50)", busy);
  }
});
