// A failed check, and a file that no snapshot can hold, each take a word of the user's own.

import assert from "node:assert/strict";
import { audit, browse, click, entry, origin, press, sees, sh } from "./browser.js";

await browse(async (page, errors) => {
  const dialog = page.getByRole("dialog");
  const refused = async (words) => {
    await sees(page.getByRole("alert"), words);
    assert.match(errors.pop(), /409/);
  };

  await page.goto(`${origin}/trees/red`);
  await press(page, "Apply…");
  await press(dialog, "Apply");
  await refused("its check has failed");
  await audit(page);
  assert.equal(sh("git status --short"), "");
  await dialog.getByLabel("although its check has failed").check();
  await press(dialog, "Apply");
  await sees(page, "Applied.");
  assert.equal(sh("git status --short; withy apply red --undo > /dev/null"), "?? red");

  await page.goto(`${origin}/convoys/${entry("red").job.convoy}`);
  const applyConvoy = async (prepare) => {
    await press(page.locator("#head"), "Apply…");
    await dialog.getByRole("combobox").selectOption(entry("red").id);
    await prepare?.();
    await press(dialog, "Apply");
  };
  await applyConvoy();
  await sees(page, "It worked for 0 of 1.");
  assert.equal(sh("git status --short"), "");
  await applyConvoy(() => dialog.getByLabel("whose check has failed").check());
  await sees(page, "Applied.");
  assert.equal(sh("git status --short; rm red"), "?? red");

  sh("head -c 5K /dev/urandom > 'my db.log'");
  await page.goto(`${origin}/launch`);
  await page.getByLabel("Task", { exact: true }).fill("RUN: rm 'my db.log'");
  await click(page.getByText("Direct, in the checkout"));
  await press(page, "Review and launch…");
  await press(dialog, "Launch 1 job");
  await audit(page);
  assert.equal(JSON.parse(sh("withy ls --json")).length, 1);
  await dialog.getByLabel("Let it destroy my db.log").check();
  await press(dialog, "Launch 1 job");
  await page.waitForURL(/\/trees\//);
  const job = page.url().split("/").pop();
  assert.equal(sh(`withy wait ${job} > /dev/null; find . -name '*.log'`), "");

  sh("head -c 5K /dev/urandom > new.log");
  await page.getByLabel("Message").fill("RUN: rm new.log");
  await press(page, "Send");
  await refused("exceed the snapshot budget");
  await press(page, "Dismiss");
  await click(page.getByText("Options"));
  await page.getByLabel("Files that it may destroy").fill("new.log");
  await Promise.all([page.waitForResponse(/\/send$/), press(page, "Send")]);
  assert.equal(sh(`withy wait ${job} > /dev/null; find . -name '*.log'`), "");
});
