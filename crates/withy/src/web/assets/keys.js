// Keyboard shortcuts and menus.

import { all, isField, one } from "./dom.js";
import { showDialog } from "./parts.js";

/** @type {Record<string, () => unknown>} */
const SHORTCUTS = {
  "g o": () => location.assign("/"),
  "g a": () => location.assign("/approvals"),
  "g t": () => location.assign("/trees"),
  n: () => location.assign("/launch"),
  "/": () => one("#search, [data-filter-links]")?.focus(),
  "?": () => showDialog("/parts/keys"),
  j: () => step("a.row, .file summary", 1),
  k: () => step("a.row, .file summary", -1),
  "[": () => one(".tabs a:has(+ [aria-current])")?.click(),
  "]": () => one(".tabs [aria-current] + a")?.click(),
};

let prefix = "";

/**
 * Moves the focus to the next or previous element that matches.
 * @param {string} selector
 * @param {1 | -1} direction
 * @param {ParentNode} [root]
 */
function step(selector, direction, root = document) {
  const [stops, here] = [all(selector, root), document.activeElement ?? document.body];
  const side = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  stops
    .filter((stop) => here.compareDocumentPosition(stop) & side)
    .at(direction > 0 ? 0 : -1)
    ?.focus();
}

/** @param {EventTarget | null} [except] */
function closeMenus(except) {
  for (const menu of all("details.menu[open]")) {
    if (except instanceof Node && menu.contains(except)) continue;
    if (menu.contains(document.activeElement)) one("summary", menu)?.focus();
    menu.removeAttribute("open");
  }
}

/**
 * @param {KeyboardEvent} event
 * @returns {(() => unknown) | undefined}
 */
function actionFor({ key, target, ctrlKey, metaKey, altKey }) {
  const here = target instanceof Element ? target : document.body;
  const file = here.closest(".file");
  if (key === "Enter" && (ctrlKey || metaKey)) {
    return () => (file ? one("#comments") : here)?.closest("form")?.requestSubmit();
  }
  if (key === "Escape" && isField(here) && !here.closest("dialog, .menu")) return () => here.blur();
  if (isField(here) || metaKey || (ctrlKey && !altKey) || one("dialog[open]")) return;
  if (file?.matches("[data-job]") && (key === "ArrowDown" || key === "ArrowUp")) {
    return () => step("summary, [data-side]", key === "ArrowDown" ? 1 : -1, file);
  }
  const keys = prefix + key;
  prefix = keys === "g" ? "g " : "";
  return SHORTCUTS[keys];
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeMenus();
  const act = actionFor(event);
  if (!act) return;
  event.preventDefault();
  act();
});

document.addEventListener("click", ({ target }) => closeMenus(target));
document.addEventListener("focusin", ({ target }) => closeMenus(target));
