// Another server on the same address gets nothing, and every way of reaching a page still works.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { browse, follow, origin, origins, sees, sh } from "./browser.js";

const received = [];
const neighbour = createServer((request, response) => {
  received.push(request);
  response.setHeader("Content-Type", "text/html");
  response.end(`<a href="${origin}/trees">trees</a> <a href="${origin}/trees#key=wrong">wrong</a>`);
});
await once(neighbour.listen(0, "127.0.0.1").unref(), "listening");
const elsewhere = `http://127.0.0.1:${neighbour.address().port}`;
origins.add(elsewhere);

await browse(async (page, errors) => {
  const context = page.context();
  await follow(page, "Trees");
  await sees(page, "private");
  await page.reload();
  await sees(page, "private");
  const [tab] = await Promise.all([
    context.waitForEvent("page"),
    page.getByRole("link", { name: "private" }).click({ button: "middle" }),
  ]);
  await sees(tab, "made by hand");
  sh("withy hold private");
  await sees(tab.locator("h1"), "held");
  await tab.close();

  await page.evaluate((to) => location.assign(to), `${elsewhere}/trees`);
  await sees(page, "wrong");
  const key = (await context.storageState()).origins.flatMap((it) => it.localStorage);
  assert.deepEqual(await context.cookies(), []);
  assert.equal(await page.evaluate(() => localStorage.length + sessionStorage.length), 0);
  assert(key.length > 0 && received.length > 0);
  for (const { headers, rawHeaders } of received) {
    assert(key.every(({ value }) => !rawHeaders.join().includes(value)));
    assert.equal(headers.referer?.startsWith(origin) ?? false, false);
    assert.equal(headers.cookie ?? headers.authorization, undefined);
  }

  // Its links lead into the dashboard, and cannot log the user out.
  await follow(page, "trees");
  await sees(page, "private");
  await page.goBack();
  await follow(page, "wrong");
  await sees(page, "private");
  assert.match(errors.pop(), /status of 401/);

  // Going back finds the page as it was left.
  await page.setViewportSize({ width: 1280, height: 300 });
  await follow(page, "Launch");
  await page.getByLabel("Task", { exact: true }).fill("half a thought");
  await page.evaluate(() => scrollTo(0, 150));
  await page.goto(`${origin}/approvals`);
  await page.goBack();
  assert.equal(await page.getByLabel("Task", { exact: true }).inputValue(), "half a thought");
  assert.equal(await page.evaluate(() => scrollY), 150);

  const stranger = await context.browser().newPage();
  await stranger.goto(`${origin}/trees`);
  await sees(stranger, "open the address that withy ui has printed");
  assert.doesNotMatch(await stranger.content(), /private/);
});
