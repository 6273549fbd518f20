// Every page and dialog, in both themes and at both widths: accessible, and no wider than the window.
// With SCREENSHOTS, a picture of each goes to that directory.

import assert from "node:assert/strict";
import { browse, entry, findings, origin, sees } from "./browser.js";

const convoy = `/convoys/${entry("retries").job.convoy}`;
const contest = `/convoys/${process.env.CONTEST}`;
/** Each has a name, a path, a text that shows once it is whole, and perhaps a dialog. */
const STOPS = [
  ["overview", "/", "--all-targets"],
  ["approvals", "/approvals", "Its own reviewer refused"],
  ["launch", `/launch?from=${convoy.split("/")[2]}`, "Groups"],
  ["activity", "/trees/retries", "What changed"],
  ["failure", "/trees/bump-deps", "exit"],
  ["raw", "/trees/bump-deps/raw", "Resolving"],
  ["diff", "/trees/retries/diff", "backoff"],
  ["split", "/trees/retries/diff?view=split", "backoff"],
  ["checks", "/trees/retries/checks", "12 passed"],
  ["task", "/trees/retries/task", "Branch"],
  ["snapshots", "/trees/retries/snapshots", "After a turn"],
  ["convoy", contest, "billing"],
  ["compare", `${contest}/compare`, "tracing"],
  ["review", `${contest}/review`, "tracing"],
  ["trees", "/trees", "used by Withy"],
  ["restorable", "/trees?gone=true", "used by Withy"],
  ["hostile", "/trees/hostile", "<script>"],
  ["hostile-diff", "/trees/hostile/diff", "onerror"],
  ["apply", "/trees/retries/task", "whole or not at all", "/parts/apply/"],
  ["pr", "/trees/retries/task", "is pushed to", "/parts/pr/"],
  ["remove", "/trees/retries/task", "Saves", "/parts/remove/"],
  ["apply-all", contest, "One attempt goes", "/parts/apply-all/"],
  ["new-tree", "/trees", "Make the tree", "/parts/new-tree"],
  ["gc", "/trees", "What gc would do", "/parts/gc"],
  ["doctor", "/trees", "What doctor finds", "/parts/doctor"],
  ["quit", "/approvals", "Leave them running", "/parts/quit"],
];
const VIEWS = [
  ["light", 1280, 800],
  ["dark", 375, 740],
  ["dark", 1280, 800],
  ["light", 375, 740],
];

await browse(async (page) => {
  const [faults, folder] = [[], process.env.SCREENSHOTS];
  for (const [name, path, text, dialog] of STOPS) {
    await page.goto(origin + path);
    if (dialog) await page.locator(`[data-dialog^="${dialog}"]`).first().dispatchEvent("click");
    await sees(page, text);
    await page
      .locator(".loading")
      .first()
      .waitFor({ state: "detached" })
      .catch(() => faults.push(`${name} does not load`));
    for (const [theme, width, height] of folder ? VIEWS : VIEWS.slice(0, 2)) {
      await page.emulateMedia({ colorScheme: theme });
      await page.setViewportSize({ width, height });
      const found = await findings(page);
      if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth))
        found.push("too wide");
      faults.push(...found.map((fault) => `${name}, ${theme}, ${width}: ${fault}`));
      if (folder) await page.screenshot({ path: `${folder}/${name}-${theme}-${width}.png` });
    }
    await page.setViewportSize({ width: 1280, height: 800 });
    assert.equal(
      await page.locator("main :is(script, img, iframe, [onerror], [href^=javascript])").count(),
      0,
      name,
    );
  }
  assert.deepEqual(faults, []);
});
