// Restores the scroll position and typed text. The browser cannot, as a page is empty when it loads.

import { all, isField, one } from "./dom.js";

/** @returns {string} */
function storageKey() {
  return `visit ${location.pathname}${location.search}`;
}

/** @returns {[string, HTMLTextAreaElement][]} The fields, with names that are stable across visits. */
function texts() {
  return all("[id] textarea[name]")
    .filter((field) => field instanceof HTMLTextAreaElement)
    .map((field) => [`${field.closest("[id]")?.id} ${field.name}`, field]);
}

/** Call this once the page is filled. */
export function revisit() {
  const [navigation] = performance.getEntriesByType("navigation");
  const isReturn =
    navigation instanceof PerformanceNavigationTiming && navigation.type !== "navigate";
  const left = isReturn && JSON.parse(sessionStorage.getItem(storageKey()) ?? "null");
  if (left) {
    for (const [name, field] of texts()) field.value = left.typed[name] ?? field.value;
    scrollTo(0, left.scrollY);
  } else {
    document.getElementById(location.hash.slice(1))?.scrollIntoView();
  }
  if (!isField(document.activeElement)) one("main [autofocus]")?.focus({ preventScroll: true });

  addEventListener("pagehide", () => {
    const edited = texts().filter(([, field]) => field.value !== field.defaultValue);
    const typed = Object.fromEntries(edited.map(([name, field]) => [name, field.value]));
    sessionStorage.setItem(storageKey(), JSON.stringify({ scrollY, typed }));
  });
}
