// Notices that show the result of an action.

import { make, one } from "./dom.js";
import { steadily } from "./steady.js";

/** @typedef {{ code?: string, message: string, hint?: string | null }} Problem */

const BRIEF_MS = 4000;
const SHORT_CAUSE = 200;

/**
 * Briefly shows that something has worked.
 * @param {string} words
 */
export function tell(words) {
  const shown = notice(make("p", {}, ...prose(words)));
  if (!words.includes("://")) setTimeout(() => steadily(() => shown.remove()), BRIEF_MS);
}

/**
 * Shows a notice that stays until it is dismissed.
 * @param {string} words
 */
export function remark(words) {
  notice(make("p", {}, ...prose(words)));
}

/**
 * Shows an error as the server does: the next step, the cause in one line, and the rest folded.
 * @param {Problem} problem
 * @param {HTMLElement} [form] If it is in the modal dialog, the error is shown there.
 */
export function showError({ code, message, hint }, form) {
  const listed = message.replace("\n  ", " ").replaceAll("\n  ", ", ");
  const cause = (listed.split("\n")[0] ?? "").slice(0, SHORT_CAUSE);
  const box = make("div", { className: "problem", role: "alert" });
  box.dataset.code = code ?? "";
  box.append(make("p", { className: "lead" }, ...prose(hint ?? cause)));
  if (hint) box.append(make("p", {}, ...prose(cause)));
  if (cause !== message) {
    box.append(make("details", {}, make("summary", {}, "Details"), make("pre", {}, message)));
  }
  const choices = form?.closest("dialog[open]")?.querySelector(".choices");
  if (choices) choices.before(box);
  else notice(box);
}

/**
 * @param {HTMLElement} content
 * @returns {HTMLElement}
 */
function notice(content) {
  const onclick = () => shown.remove();
  const dismiss = make("button", { className: "quiet", ariaLabel: "Dismiss", onclick }, "✕");
  const shown = make("div", { className: "card notice" }, content, dismiss);
  one("#notices")?.append(shown);
  return shown;
}

/**
 * @param {string} words
 * @returns {(Node | string)[]}
 */
function prose(words) {
  return words.split(/`([^`]*)`/).map((piece, nth) => (nth % 2 ? make("code", {}, piece) : piece));
}
