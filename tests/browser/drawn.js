// Apply lands the diff that is on the page, and a template's edit replaces the text that it began from.

import assert from "node:assert/strict";
import { audit, browse, click, entry, origin, press, sees, sh } from "./browser.js";

await browse(async (page, errors) => {
  const dialog = page.getByRole("dialog");
  const { path, job } = entry("fix");
  const write = (text) => sh(`echo ${text} > ${path}/README.md`);

  // The tree changes before the dialog is opened, and again while it is open.
  await page.goto(`${origin}/trees/fix/diff`);
  await sees(page.locator(".code.ins"), "first");
  write("second");
  await press(page, "Apply…");
  await sees(dialog, "has changed since its diff was drawn");
  await audit(page);
  await press(dialog, "Show the new diff");
  await sees(page.locator(".code.ins"), "second");
  await press(page, "Apply…");
  await sees(dialog, "README.md");
  write("third");
  await press(dialog, "Apply");
  await sees(dialog, "its diff has changed since it was shown");
  assert.match(errors.pop(), /409/);
  await sees(page.locator(".code.ins"), "third");
  await Promise.all([
    page.waitForResponse((it) => it.status() === 409),
    click(page.locator("dialog form:not([aria-busy])").getByRole("button", { name: "Apply" })),
  ]);
  await sees(dialog, "its diff has changed since it was shown");
  assert.match(errors.pop(), /409/);
  assert.equal(sh("git status --short"), "");

  await page.goto(`${origin}/convoys/${job.convoy}/review`);
  await sees(page.locator(".code.ins"), "third");
  write("fourth");
  const applyConvoy = async () => {
    await press(page.locator("#head"), "Apply…");
    await press(dialog, "Apply");
  };
  await applyConvoy();
  await sees(page, "It worked for 0 of 1.");
  assert.equal(sh("git status --short"), "");
  await sees(page.locator(".code.ins"), "fourth");
  await applyConvoy();
  await sees(page, "Applied.");
  assert.equal(sh("cat README.md"), "fourth");

  sh("withy template add tidy Tidy");
  await page.goto(`${origin}/launch`);
  await click(page.locator("#templates summary", { hasText: "tidy" }));
  const text = page.getByLabel("Text of tidy");
  await text.fill("Mine");
  sh("withy template add tidy Theirs --replace; withy template add other Other");
  await sees(page.locator("#templates"), "other");
  await press(page, "Save");
  await sees(page, "the template has changed since it was shown");
  assert.match(errors.pop(), /409/);
  assert.equal(await text.inputValue(), "Mine");
});
