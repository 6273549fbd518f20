// Sends forms to the API, and shows the result.

import { post } from "./api.js";
import { all, on } from "./dom.js";
import { bodyOf } from "./fields.js";
import { refresh } from "./live.js";
import { remark, showError, tell } from "./notices.js";
import { closeDialog, reloadParts, showDialog } from "./parts.js";
import { isMeant } from "./steady.js";

/**
 * Runs `work` unless `form` is still busy, and shows its error.
 * @param {HTMLElement} form
 * @param {() => Promise<void>} work
 */
export async function attempt(form, work) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  for (const earlier of all("dialog [role=alert], .notice:has([role=alert])")) earlier.remove();
  try {
    await work();
  } catch (error) {
    showError(Object(error), form);
    if (Object(error).code === "out-of-date") reloadParts();
  } finally {
    form.ariaBusy = null;
    refresh();
  }
}

/** @param {HTMLFormElement} form */
async function send(form) {
  const { done, proof, then, open, reset } = form.dataset;
  const result = await post(form.getAttribute("action") ?? "", await bodyOf(form));
  if (open) return showDialog(filled(open, result, encodeURIComponent));
  if (form.closest("dialog")) closeDialog();
  form.closest("details.menu")?.removeAttribute("open");
  if (reset !== undefined) form.reset();

  const items = [result ?? []].flat().map(Object);
  const failures = items.filter((item) => item.error);
  const remarks = items.flatMap((item) => item.remarks ?? item.notes ?? item.errors ?? []);
  for (const { repo, error } of failures)
    showError({ ...error, message: `${repo}: ${error.message}` });
  if (failures.some(({ error }) => error.code === "out-of-date")) reloadParts();
  if (then) {
    sessionStorage.setItem("remarks", JSON.stringify(remarks));
    return location.assign(filled(then, result, encodeURIComponent));
  }
  remarks.forEach(remark);
  const hasActed = items.some((item) => !proof || item[proof]);
  if (failures.length)
    remark(`It worked for ${items.length - failures.length} of ${items.length}.`);
  else if (done) tell(hasActed ? filled(done, result, readable) : "There was nothing to do.");
}

/**
 * @param {string} value Perhaps one of the API's words, such as `up_to_date`.
 * @returns {string}
 */
function readable(value) {
  return /^[a-z_]+$/.test(value) ? value.replaceAll("_", " ") : value;
}

/**
 * @param {string} pattern
 * @param {unknown} result
 * @param {(value: string) => string} write
 * @returns {string}
 */
function filled(pattern, result, write) {
  const lookUp = (/** @type {string} */ path) =>
    path.split(".").reduce((it, key) => Object(it)[key], result);
  return pattern.replace(/\{([\w.]+)\}/g, (_, path) => write(String(lookUp(path))));
}

on("submit", "form[method=post]", (form, event) => {
  event.preventDefault();
  if (form instanceof HTMLFormElement) attempt(form, () => send(form));
});

on("click", "form[method=post] button", (button, event) => {
  // The second click of a double one was meant for whatever the first one pressed.
  if (event.detail > 1) return event.preventDefault();
  if (isMeant(button, event)) return;
  event.preventDefault();
  tell("Nothing was done, because this button has just moved here. Press it again if you mean it.");
});

document.addEventListener("page", () => {
  JSON.parse(sessionStorage.getItem("remarks") ?? "[]").forEach(remark);
  sessionStorage.removeItem("remarks");
});
