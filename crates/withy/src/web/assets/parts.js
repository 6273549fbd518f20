// Loads the parts of a page that are fetched later, and the dialog.

import { all, isField, make, on, one, typedIn } from "./dom.js";
import { showError } from "./notices.js";
import { request } from "./session.js";
import { steadily } from "./steady.js";

export const UNREACHABLE = {
  message: "the dashboard does not answer",
  hint: "start it again with `withy ui`",
};

/** @type {WeakMap<HTMLElement, Promise<void>>} */
const loading = new WeakMap();

const nearby = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting || !(target instanceof HTMLElement)) continue;
      nearby.unobserve(target);
      load(target);
    }
  },
  { rootMargin: "800px" },
);

/** Schedules a fetch of the parts that are new, or whose address has changed. */
export function watchParts() {
  for (const part of all("[data-load]")) {
    // Replacing a focused comment field would turn the next keys typed into shortcuts.
    const isTypedIn = isField(document.activeElement) && part.contains(document.activeElement);
    if (part.dataset.loaded !== part.dataset.load && !isTypedIn) nearby.observe(part);
  }
}

export function reloadParts() {
  for (const part of all("[data-load]:not([data-load] *)")) delete part.dataset.loaded;
  watchParts();
}

/** @param {string} address */
export async function showDialog(address) {
  const dialog = one("#dialog");
  if (!(dialog instanceof HTMLDialogElement)) return;
  const waiting = make("p", { className: "loading" }, "Loading…");
  dialog.replaceChildren(waiting);
  if (!dialog.open) dialog.showModal();
  const content = await fetchPart(address);
  if (!waiting.isConnected) return;
  if (!content) return dialog.close();
  dialog.replaceChildren(content);
  if (!one("[data-close]", dialog)) {
    const close = make("button", { onclick: closeDialog }, "Close");
    dialog.append(make("div", { className: "choices" }, close));
  }
  dialog.ariaLabel = one("h2", dialog)?.textContent ?? "Error";
  (
    one("[autofocus]", dialog) ??
    one(":is(input:not([type=hidden]), select, button):not([hidden] *)", dialog)
  )?.focus();
  partLoaded();
}

export function closeDialog() {
  document.querySelector("dialog")?.close();
}

/**
 * @param {HTMLElement} part
 * @returns {Promise<void> | undefined}
 */
function load(part) {
  const address = part.dataset.load ?? "";
  const fill = async () => {
    const content = await fetchPart(address);
    if (!content || part.dataset.loaded !== address) return;
    steadily(() => part.replaceChildren(content));
    partLoaded();
  };
  if (part.dataset.loaded !== address) {
    part.dataset.loaded = address;
    loading.set(part, fill());
  }
  return loading.get(part);
}

/**
 * @param {string} address
 * @returns {Promise<DocumentFragment | undefined>}
 */
async function fetchPart(address) {
  try {
    const answer = await request(address);
    if (answer.ok) return make("template", { innerHTML: await answer.text() }).content;
    showError({ message: `the server answers ${answer.status}`, hint: "load the page again" });
  } catch {
    showError(UNREACHABLE);
  }
}

function partLoaded() {
  watchParts();
  document.dispatchEvent(new Event("part"));
}

on("click", "[data-dialog]", (button) => {
  // The dialog restores the focus when it closes, and by then this menu is closed.
  button.closest(".menu")?.querySelector("summary")?.focus();
  showDialog(button.dataset.dialog ?? "");
});
on("click", "[data-close]", closeDialog);

on("click", "[data-reload]", reloadParts);

on("click", "[data-unfold]", async (button) => {
  const file = (await fetchPart(button.dataset.unfold ?? ""))?.firstElementChild;
  if (!file) return;
  button.closest(".file")?.replaceWith(file);
  one("summary", file)?.focus();
  partLoaded();
});

on("click", "[data-batch] a", async (link, event) => {
  event.preventDefault();
  const batch = document.getElementById(link.parentElement?.dataset.batch ?? "");
  if (batch) await load(batch);
  const file = one(link.getAttribute("href") ?? "");
  file?.scrollIntoView();
  if (file) one("summary", file)?.focus({ preventScroll: true });
});

on("input", "[data-filter-links]", (field) => {
  const wanted = typedIn(field).toLowerCase();
  for (const link of all("[data-batch] a"))
    link.hidden = !link.title.toLowerCase().includes(wanted);
});
