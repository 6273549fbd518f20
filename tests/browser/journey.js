// A real agent's work, from its launch to its tree's return.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { audit, browse, click, entry, follow, origin, press, sees, sh } from "./browser.js";

const TASK = `Renew the README
ESCALATE: touch $WORLD/approved
RUN: echo new > README.md && echo secret > .env
SAY: It is **renewed**, with {images} image.`;
const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

await browse(async (page, errors) => {
  const [dialog, head] = [page.getByRole("dialog"), page.locator("#head")];
  assert.equal(page.url(), `${origin}/`);
  assert.equal(await page.evaluate(() => document.cookie), "");
  await audit(page);

  sh("echo draft > notes.txt; git branch next");
  await follow(page, "Launch a job");
  await page.getByLabel("Task", { exact: true }).fill(TASK);
  await page.getByLabel("Attachments").setInputFiles({
    name: "shot.png",
    mimeType: "image/png",
    buffer: Buffer.from(PIXEL, "base64"),
  });
  await page.getByLabel("Reviewer (Codex)").selectOption("user");
  await page.getByLabel("Check", { exact: true }).fill("grep new README.md");
  await page.getByLabel("Base").focus();
  await page.locator("#bases [value=next]").waitFor({ state: "attached" });
  await click(page.getByText("More settings"));
  await page.getByLabel("Name", { exact: true }).fill("renew");
  await press(page, "Review and launch…");
  await sees(dialog, sh("git rev-parse HEAD").slice(0, 10));
  await sees(dialog, "Your uncommitted changes (1 file) stay out.");
  assert.equal(sh("withy ls --json"), "[]");
  await audit(page);
  await press(dialog, "Launch 1 job");

  await sees(page.locator(".request"), "touch $WORLD/approved");
  assert.equal(await page.title(), "(1) renew · Withy");
  assert(!existsSync(`${process.env.WORLD}/approved`));
  await audit(page);
  await press(page, "Allow once");
  await sees(page.locator(".markdown strong"), "renewed");
  await sees(page, "with 1 image");
  await sees(head, "passed");
  await sees(head, "succeeded");
  assert(existsSync(`${process.env.WORLD}/approved`));
  assert.equal(await page.title(), "renew · Withy");

  // A draft outlives its page, and both comments go as one message.
  await follow(page, "Review the changes");
  await page.locator(".file summary").press("Control+Enter");
  assert.equal(await page.getByText("Sent, as one message.").count(), 0);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await page.keyboard.type("This was");
  // A diff that is out of date waits for the comment's end.
  const shown = await page.locator("[id^=diff-]").getAttribute("data-load");
  sh("withy checkpoint renew");
  await page.locator(`[id^=diff-]:not([data-load="${shown}"])`).waitFor();
  await page.keyboard.type(" fine.", { delay: 20 });
  assert.equal(await page.locator("[id^=diff-]").getAttribute("data-loaded"), shown);
  await follow(page, "Side by side");
  await page.locator(".comment").waitFor();
  await click(page.locator("[data-side=after]"));
  await page.keyboard.type("Shout it.\nRUN: echo NEW new > README.md\nSAY: turn {tasks}");
  await sees(page, "2 comments");
  await audit(page);
  await press(page, "Send to the agent");
  await sees(page.locator(".code.ins"), "NEW new");
  await follow(page, "Activity");
  await sees(page, "turn 2");
  const message = await page.locator("li.user").last().innerText();
  assert.match(message, /line 1, as it was before your change:\n> old\nThis was fine\./);
  assert.match(message, /README\.md, line 1:\n> new\nShout it\./);

  await sees(head, "passed");
  await press(page, "Apply…");
  await press(dialog, "Apply");
  await sees(page, "Applied.");
  assert.equal(sh("cat README.md notes.txt"), "NEW new\ndraft");
  await press(page, "Apply…");
  await press(dialog, "Apply");
  await sees(page, "There was nothing to do.");

  // A conflict names its file, and the dialog offers the way out.
  sh(`echo mine > src/lib.txt; git commit -qam mine
      withy exec renew -- sh -c 'echo theirs > src/lib.txt'`);
  await press(page, "Apply…");
  await press(dialog, "Apply");
  await sees(dialog, "conflict with the source's in src/lib.txt");
  assert.match(errors.pop(), /409/);
  await press(dialog, "Sync with its target");
  await sees(page, "Sync: handed over.");
  sh(`withy wait renew; withy exec renew -- sh -c 'echo both > src/lib.txt'
      withy checkpoint renew`);

  const { path } = entry("renew");
  await follow(page, "Trees");
  await press(page, "Remove…");
  await sees(dialog, "3 changed files");
  await audit(page);
  await press(dialog, "Remove");
  await sees(page, "No trees yet");
  assert(!existsSync(path));
  await click(page.getByRole("link", { name: "Restorable" }));
  // The list is empty as soon as the restore has begun.
  await Promise.all([page.waitForResponse(/\/restore$/), press(page, "Restore")]);
  await sees(page, "Nothing to restore");
  assert.equal(sh(`cat ${path}/README.md ${path}/.env`), "NEW new\nsecret");
});
