// Makes a dialog that lands work expect the diff shown on the page, even if the tree has changed since.

import { all, isField, on, one } from "./dom.js";
import { tell } from "./notices.js";

/** @returns {Map<string | undefined, string | undefined>} The fingerprint of each tree's diff. */
function drawn() {
  return new Map(all("[data-drawn]").map(({ dataset }) => [dataset.drawn, dataset.fingerprint]));
}

let [latest, atOpening] = [drawn(), drawn()];

on("click", "[data-dialog]", () => {
  atOpening = drawn();
});

document.addEventListener("part", () => {
  for (const field of all("dialog [data-diff-of]").filter(isField)) {
    const fingerprint = atOpening.get(field.dataset.diffOf) ?? field.value;
    if (fingerprint !== field.value) one("dialog [data-outdated]")?.removeAttribute("hidden");
    field.value = fingerprint;
  }
  const now = drawn();
  if ([...now].some(([tree, fingerprint]) => (latest.get(tree) ?? fingerprint) !== fingerprint))
    tell("The diff has changed, and was drawn again.");
  latest = new Map([...latest, ...now]);
});
