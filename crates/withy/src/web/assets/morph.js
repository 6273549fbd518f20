// Patches the page to match a fresh copy, and keeps focus, selection and typed text.

import { isVacancy, remove } from "./steady.js";

/** The attributes that the user or the script sets, not the server. */
const OWN_ATTRIBUTES = ["open", "aria-busy", "aria-disabled", "data-loaded"];

/**
 * @param {Node} old
 * @param {Node} fresh
 */
export function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (old.matches("[data-keep], [data-load]")) {
    copyAttributes(old, fresh, (name) => name.startsWith("data-"));
  } else if (!old.isEqualNode(fresh) && !hasDraft(old, fresh)) {
    copyAttributes(old, fresh, () => true);
    morphChildren(old, fresh);
  }
}

/**
 * Whether `old` is a form with an edit that is not saved.
 * @param {Element} old
 * @param {Element} fresh
 * @returns {boolean}
 */
function hasDraft(old, fresh) {
  const text = old.matches("[data-draft]") && old.querySelector("textarea");
  if (!text || text.value === text.defaultValue) return false;
  return text.value !== fresh.querySelector("textarea")?.value;
}

/**
 * @param {Element} old
 * @param {Element} fresh
 * @param {(name: string) => boolean} counts
 */
function copyAttributes(old, fresh, counts) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (!counts(name) || OWN_ATTRIBUTES.includes(name) || value === old.getAttribute(name))
      continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function morphChildren(old, fresh) {
  const unused = Map.groupBy(
    [...old.childNodes].filter((it) => !isVacancy(it)),
    identity,
  );
  const pairs = [...fresh.childNodes].map((child) => ({
    child,
    match: unused.get(identity(child))?.shift(),
  }));
  // Remove these first, so that the others need not move, which would take their focus.
  for (const child of [...unused.values()].flat()) remove(child);
  let next = old.firstChild;
  for (const { child, match } of pairs) {
    while (next && isVacancy(next)) next = next.nextSibling;
    if (match === next) next = next.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match) morph(match, child);
  }
}

/**
 * Returns the key by which nodes are matched. It keeps a button from turning into a different one.
 * @param {Node} node
 * @returns {string}
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  if (node.matches("[data-draft]")) return "draft";
  const marks = ["id", "action", "data-body", "data-dialog"].map((name) => node.getAttribute(name));
  return JSON.stringify([node.nodeName, ...marks]);
}
