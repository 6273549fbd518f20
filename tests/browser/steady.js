// A click lands on what the user aimed at, or on nothing.

import assert from "node:assert/strict";
import { browse, click, entry, origin, press, sees, sh } from "./browser.js";

const waiting = () => JSON.parse(sh("withy approvals --json"));

await browse(async (page) => {
  const posts = [];
  page.on("request", (it) => it.method() === "POST" && posts.push(it.url()));
  const clickInPlace = async () => {
    await page.mouse.down();
    await page.mouse.up();
  };

  await page.goto(`${origin}/approvals`);
  for (const name of ["first", "second"]) {
    sh(`withy run -d --agent claude --name ${name} 'ESCALATE: touch $WORLD/${name}'`);
    await sees(page.locator(".request"), `touch $WORLD/${name}`);
  }
  const allow = page.getByRole("button", { name: "Allow once" });
  await allow.first().hover();
  const place = await allow.last().boundingBox();
  sh(`withy deny ${waiting()[0].id}`);
  await sees(page, "This request no longer waits.");
  await clickInPlace();
  assert.deepEqual(await allow.boundingBox(), place);
  assert.deepEqual(posts, []);
  await press(page, "Allow once");
  await sees(page, "No request is waiting");
  await page.mouse.move(0, 0);
  await page.locator(".vacancy").first().waitFor({ state: "detached" });

  // Elsewhere a button may move, and then takes no click until the user has had a look.
  sh("for it in lower upper; do withy new $it; withy rm $it; done");
  const restore = page.getByRole("button", { name: "Restore", exact: true });
  // The disk use comes late, into a space that is kept for it.
  const asked = new Promise((resolve) => page.route("**/parts/disk*", resolve, { times: 1 }));
  await page.goto(`${origin}/trees?gone=true`);
  const early = await restore.first().boundingBox();
  await (await asked).continue();
  await sees(page, "used by Withy");
  assert.deepEqual(await restore.first().boundingBox(), early);
  await restore.first().hover();
  sh("withy restore upper");
  await page.getByRole("link", { name: "upper" }).waitFor({ state: "detached" });
  await page.locator("[aria-disabled]").waitFor({ state: "detached" });
  await clickInPlace();
  await sees(page, "this button has just moved here");
  assert.equal(posts.length, 1);
  assert.equal(entry("lower").tree, "removed");
  await click(restore);
  await sees(page, "Nothing to restore");
});
