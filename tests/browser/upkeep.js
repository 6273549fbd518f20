// Groups, templates and reuse; a convoy; and trees with their snapshots.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { browse, click, entry, follow, origin, press, sees, sh } from "./browser.js";

await browse(async (page) => {
  const dialog = page.getByRole("dialog");
  await page.keyboard.press("n");
  await click(page.getByText("New template"));
  await page.getByLabel("Template name").fill("tidy");
  await page.getByLabel("Text", { exact: true }).fill("Tidy up");
  await press(page, "Save the template");
  await page.getByLabel("Fill in a template").selectOption("tidy");
  assert.equal(await page.getByLabel("Task", { exact: true }).inputValue(), "Tidy up");
  await click(page.getByText("New group"));
  await page.getByLabel("Group name").fill("both");
  await page.getByLabel("Repositories to add").fill("../one\n\n ../two \n");
  await press(page, "Make the group");
  await page.getByLabel("group of 2").check();
  await page.locator("[name=repos]:checked").uncheck();
  sh("git -C ../one update-ref refs/remotes/origin/next HEAD");
  await page.getByLabel("Base").focus();
  await page.locator("#bases [value='origin/next']").waitFor({ state: "attached" });
  await page.getByLabel("A command").check();
  await page.getByLabel("Command", { exact: true }).fill("sh -c 'echo more >> README.md'");
  await page.getByLabel("Attempts").fill("2");
  await press(page, "Review and launch…");
  await press(dialog, "Launch 4 jobs");

  await sees(page, "4 succeeded");
  await follow(page, "Compare");
  await sees(page, "The very same change as");
  await press(page.locator("#head"), "Apply…");
  await dialog.getByLabel("As one commit").check();
  await dialog.getByLabel("Commit message").fill("Say more");
  await press(dialog, "Apply");
  await sees(page, "Applied.");
  assert.equal(
    sh("for it in one two; do git -C ../$it log -1 --format=%s; done"),
    "Say more\nSay more",
  );
  await click(page.getByText("More", { exact: true }));
  await press(page, "Discard…");
  await dialog.getByRole("checkbox").first().check();
  await press(dialog, "Discard the others");
  await sees(page, "Discarded.");
  assert.equal(JSON.parse(sh("withy ls --json")).length, 1);
  await click(page.getByText("More", { exact: true }));
  await follow(page, "Reuse for a new launch");
  assert.equal(
    await page.getByLabel("Command", { exact: true }).inputValue(),
    "sh -c 'echo more >> README.md'",
  );
  assert.equal(await page.locator("[name=repos]:checked").count(), 2);

  await page.goto(`${origin}/trees`);
  await press(page, "New tree…");
  await dialog.getByLabel("Name").fill("mine");
  await press(dialog, "Make the tree");
  await follow(page, "Snapshots");
  const { path } = entry("mine");
  sh(`echo early > ${path}/work`);
  await press(page, "Take a snapshot");
  await sees(page, "On request");
  sh(`echo late > ${path}/work`);
  await press(page, "Rewind");
  await sees(page, "The tree is as it was then.");
  assert.equal(sh(`cat ${path}/work`), "early");
  const saved = page.locator("li.snapshot", { hasText: /Before/ });
  await click(saved.getByText("Fork", { exact: true }));
  await press(saved, "Make the fork");
  await sees(page.locator("h1"), "mine-fork");
  const fork = entry("mine-fork").path;
  assert.equal(sh(`cat ${fork}/work`), "late");

  await follow(page, "Checks");
  await page.getByLabel("Check command").fill("echo it broke; false");
  await press(page, "Run check");
  await sees(page.locator("#head"), "failed");
  await sees(page.locator("pre.log"), "it broke");

  await press(page, "Discard…");
  await press(dialog, "Force…");
  await press(dialog, "Discard by force");
  await page.locator("[name=force]:invalid:focus").waitFor();
  assert(existsSync(fork));
  await dialog.getByLabel("I accept losing").check();
  await press(dialog, "Discard by force");
  await sees(page, "Its tree is removed");
  assert(!existsSync(fork));

  await page.goto(`${origin}/trees?gone=true`);
  await page.getByRole("searchbox").fill("fork");
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  assert.match(await page.locator("#trees tbody").innerText(), /mine-fork/);

  // What a direct job has left in the checkout needs a yes before the next attempt.
  sh("withy run --direct --name here -- sh -c 'echo again >> tries; false' || true");
  await page.goto(`${origin}/trees/here`);
  await press(page, "Retry…");
  await sees(dialog, "tries");
  await dialog.getByLabel("Let it work on these").check();
  await press(dialog, "Launch 1 job");
  await sees(page.locator("h1"), /^here-/);
  await sees(page.locator("#head"), "failed");
  assert.equal(sh("cat tries"), "again\nagain");
});
