// Keeps a click from hitting a button that a page update has just moved under the pointer.

import { all, make, on } from "./dom.js";

/** The buttons that act at once, without a required field to fill in first. */
const BUTTONS = "form[method=post]:not(:has([required])) button";
/** How long a user needs to notice a change and hold back a click. */
const REACTION_MS = 600;
/** A pointer that moves less than this counts as resting. */
const JITTER_PX = 4;
const VACANCY_MS = 2000;

/** @typedef {{ x: number, y: number }} Point */

/** @type {Point | undefined} */
let pointer;
/** @type {{ button: Element, at: Point } | undefined} A button that moved under the resting pointer. */
let intruder;
/** @type {WeakMap<Element, number>} */
const timers = new WeakMap();

/**
 * Makes a `change` that the user has not asked for, and disarms the buttons that it adds or moves.
 * @param {() => void} change
 */
export function steadily(change) {
  const [places, aimedAt] = [new Map(all(BUTTONS).map((it) => [it, place(it)])), underPointer()];
  change();
  for (const button of all(BUTTONS).filter((it) => places.get(it) !== place(it))) disarm(button);
  const button = underPointer();
  if (pointer && button && button !== aimedAt) intruder = { button, at: pointer };
}

/**
 * Whether `click` was meant for `button`. A rejected click makes the user look, so the next one counts.
 * @param {Element} button
 * @param {MouseEvent} click
 * @returns {boolean}
 */
export function isMeant(button, click) {
  // A key presses the button that has the focus, wherever that is.
  if (click.detail === 0) return true;
  const hasIntruded = intruder?.button === button;
  if (hasIntruded) intruder = undefined;
  return !hasIntruded && !button.ariaDisabled;
}

/**
 * Removes `node`. One with `data-vacancy` leaves its space behind, so that the next does not move up.
 * @param {ChildNode} node
 */
export function remove(node) {
  if (!(node instanceof HTMLElement && node.dataset.vacancy)) return node.remove();
  const vacancy = make("div", { className: "vacancy" }, node.dataset.vacancy);
  vacancy.style.height = `${node.getBoundingClientRect().height}px`;
  node.replaceWith(vacancy);
  const timer = setInterval(() => {
    const isNeeded = vacancy.matches(":has(~ [data-vacancy]), :hover > *");
    if (isNeeded && !document.hidden) return;
    clearInterval(timer);
    steadily(() => vacancy.remove());
  }, VACANCY_MS);
}

/**
 * @param {Node | null} node
 * @returns {boolean}
 */
export function isVacancy(node) {
  return node instanceof Element && node.matches(".vacancy");
}

/** @param {Element} button */
function disarm(button) {
  const arm = () => button.removeAttribute("aria-disabled");
  button.ariaDisabled = "true";
  clearTimeout(timers.get(button));
  timers.set(button, setTimeout(arm, REACTION_MS));
}

/**
 * @param {Element} button
 * @returns {string}
 */
function place(button) {
  const { x, y } = button.getBoundingClientRect();
  return `${Math.round(x)} ${Math.round(y)}`;
}

/** @returns {Element | null | undefined} */
function underPointer() {
  return pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(BUTTONS);
}

on("pointermove", "html", (_, { clientX: x, clientY: y, pointerType }) => {
  pointer = pointerType === "touch" ? undefined : { x, y };
  if (intruder && Math.hypot(x - intruder.at.x, y - intruder.at.y) > JITTER_PX)
    intruder = undefined;
});
