// An agent's questions are shown with their options, and answered.

import assert from "node:assert/strict";
import { audit, browse, origin, press, sees } from "./browser.js";

await browse(async (page, errors) => {
  await page.goto(`${origin}/approvals`);
  await sees(page, "about <Redis>");
  await audit(page);
  assert.equal(await page.getByRole("button", { name: "Allow once" }).count(), 0);
  const question = (name) => page.getByRole("group", { name });

  await question("Which database?").getByRole("textbox").fill("a second thought");
  await question("Which database?").getByRole("radio", { name: "Redis" }).check();
  await press(page, "Answer");
  await sees(page.getByRole("alert"), "one answer for each");
  assert.match(errors.pop(), /status of 400/);

  for (const name of ["Docs", "Lints"]) await page.getByRole("checkbox", { name }).check();
  await question("How many?").getByRole("radio", { name: "8 workers" }).check();
  await question("How many?").getByRole("textbox").fill("2");
  await page.keyboard.press("Enter");
  await sees(page.locator("#settled"), "answered");
});
