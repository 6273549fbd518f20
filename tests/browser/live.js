// Pages follow what happens elsewhere, and Quit does what it says.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { browse, click, entry, origin, press, sees, sh } from "./browser.js";

await browse(async (page, errors) => {
  // More tabs than a browser has connections; the first one, which listens for all, then leaves.
  const tabs = [];
  for (const path of ["/approvals", ...Array(7).fill("/")]) {
    tabs.push(await page.context().newPage());
    await tabs.at(-1).goto(origin + path);
  }
  await page.goto(`${origin}/launch`);
  await page.getByLabel("Task", { exact: true }).fill("half a thought");

  const [inbox, overview] = tabs;
  sh(
    "withy run -d --agent claude --name asks 'ESCALATE: touch $WORLD/one\nESCALATE: touch $WORLD/two\nSAY: {output}'",
  );
  await sees(inbox.locator(".request"), "touch $WORLD/one");
  await sees(tabs.at(-1), "asks to");
  await page.waitForFunction(() => document.title.startsWith("(1) "));
  assert.equal(await page.getByLabel("Task", { exact: true }).inputValue(), "half a thought");
  await Promise.all(tabs.slice(2).map((tab) => tab.close()));

  sh(`withy approve ${JSON.parse(sh("withy approvals --json"))[0].id}`);
  await sees(inbox.locator(".request"), "touch $WORLD/two");
  assert.equal(await inbox.locator(".request").count(), 1);
  // The second half of a double click was meant for the request before.
  await inbox.getByRole("button", { name: "Allow once" }).hover();
  await inbox.mouse.down({ clickCount: 2 });
  await inbox.mouse.up({ clickCount: 2 });
  await inbox.getByLabel("Reason for denying").fill("not today");
  await inbox.keyboard.press("Enter");
  await sees(inbox, "No request is waiting");
  assert.match(sh("withy wait asks || true; withy logs asks"), /not today/);

  sh("withy run -d --name slow -- sh -c 'echo first; hold one; echo second; hold two'");
  await overview.keyboard.press("/");
  await overview.keyboard.type("slow");
  await overview.getByRole("link", { name: "asks" }).waitFor({ state: "detached" });
  await sees(overview.locator("#board-section-1"), "first");
  await overview.keyboard.press("Escape");
  await overview.keyboard.press("j");
  await overview.keyboard.press("Enter");
  await overview.getByRole("link", { name: "Raw output" }).waitFor();
  await overview.keyboard.press("]");
  await sees(overview.locator("pre.log"), "first");
  sh("until rm $WORLD/gates/one.pid; do sleep 0.05; done");
  await sees(overview.locator("pre.log"), "second");

  // A refusal leads with what to do.
  await page.getByLabel("Base").fill("no-such-base");
  await click(page.getByText("More settings"));
  await page.getByLabel("Timeout of a turn").fill("soon");
  await press(page, "Review and launch…");
  await sees(page.locator("[role=alert] .lead"), "write it as in 90s or 2h");
  assert.match(errors.pop(), /status of 400/);

  const quit = async (choice) => {
    await click(page.getByLabel("Settings and more"));
    await press(page, "Quit…");
    await sees(page.getByRole("dialog"), /^Running1$/);
    await press(page, choice);
  };
  await quit("Cancel");
  await page.locator("#settings > summary:focus").waitFor();
  assert.equal(entry("slow").job.status, "running");
  await quit("Stop them and quit");
  await sees(inbox, "The dashboard has quit");
  assert.equal(entry("slow").job.status, "cancelled");

  // The tabs that are left over do not keep the next server on this port from being heard.
  const { port } = new URL(origin);
  sh(`while (: </dev/tcp/127.0.0.1/${port}); do sleep 0.05; done`);
  const next = spawn("withy", ["ui", "--no-open", "--port", port]);
  try {
    const [line] = await once(next.stdout, "data");
    const tab = await page.context().newPage();
    await Promise.all([
      page.context().waitForEvent("response", (it) => it.url().endsWith("/live") && it.ok()),
      tab.goto(String(line).trim()),
    ]);
    await tab.close();
  } finally {
    next.kill("SIGINT");
    await once(next, "exit");
  }
  // A refresh may have been on its way.
  errors.splice(0, Infinity, ...errors.filter((error) => !error.includes("net::ERR_")));
});
