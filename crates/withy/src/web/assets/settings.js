// The theme, and notifications of new requests.

import { on, one } from "./dom.js";
import { tell } from "./notices.js";

const THEMES = ["system", "light", "dark"];
const YEAR = 365 * 24 * 3600;
const root = document.documentElement;

/** @type {Set<string> | undefined} */
let announced;

/** @param {import("./live.js").Request[]} requests */
export function announce(requests) {
  for (const { id, name } of requests) {
    if (!announced || announced.has(id) || !notifies() || document.hasFocus()) continue;
    new Notification(`${name} waits for your answer`, { tag: id }).onclick = () =>
      open("/approvals");
  }
  announced = new Set(requests.map(({ id }) => id));
}

/** @returns {boolean} */
function notifies() {
  return localStorage.getItem("notify") === "true" && Notification.permission === "granted";
}

function label() {
  one("#theme")?.replaceChildren(`Theme: ${root.dataset.theme}`);
  one("#notify")?.replaceChildren(`Notifications: ${notifies() ? "on" : "off"}`);
}

on("click", "#theme", () => {
  root.dataset.theme = THEMES[(THEMES.indexOf(root.dataset.theme ?? "") + 1) % THEMES.length];
  // biome-ignore lint/suspicious/noDocumentCookie: theme.js reads it before the first paint
  document.cookie = `withy-theme=${root.dataset.theme}; Path=/; Max-Age=${YEAR}; SameSite=Strict`;
  label();
});

on("click", "#notify", async () => {
  const wanted = !notifies();
  if (wanted && (await Notification.requestPermission()) !== "granted") {
    tell("Allow notifications for this page in your browser’s settings.");
  }
  localStorage.setItem("notify", String(wanted));
  label();
});

document.addEventListener("page", label);
