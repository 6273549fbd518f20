// Fills the page, and keeps it current: the server says when something has changed, and the page
// fetches itself again.

import { on, one, typedIn } from "./dom.js";
import { morph } from "./morph.js";
import { watchParts } from "./parts.js";
import { revisit } from "./revisit.js";
import { request, UNAUTHORIZED } from "./session.js";
import { announce } from "./settings.js";
import { steadily } from "./steady.js";
import { events } from "./stream.js";

/** @typedef {{ id: string, name: string }} Request */
/** @typedef {{ type: string, id?: string, approvals?: Request[] }} Update */

/** The minimum time between two refreshes, in milliseconds. */
const PAUSE = { change: 50, output: 1000, clock: 5000 };
const RECONNECT_MS = 2000;
const AT_THE_END = 80;

const tabs = new BroadcastChannel("updates");
let [due, last, timer] = [Infinity, 0, 0];
let [isFetching, isListening, isFilled, hasQuit] = [false, false, false, false];

/** @param {number} [pause] */
export function refresh(pause = 0) {
  due = Math.min(due, last + pause);
  clearTimeout(timer);
  if (!isFetching && !hasQuit && !document.hidden)
    timer = setTimeout(fetchPage, due - performance.now());
}

async function fetchPage() {
  [isFetching, due] = [true, Infinity];
  const address = location.href;
  try {
    const answer = await request(address);
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (address !== location.href || hasQuit) return;
    if (answer.ok) show(page);
    else if (!isFilled || [UNAUTHORIZED, 404].includes(answer.status)) showRefusal(page);
    else setLink("This page is out of date");
  } catch {
    setLink("Reconnecting…");
  } finally {
    [isFetching, last] = [false, performance.now()];
    refresh(PAUSE.clock);
  }
}

/** @param {Document} page */
function show(page) {
  document.title = page.title;
  if (isFilled) steadily(() => patch(page));
  else fill(page);
  watchParts();
  listen();
  setLink("");
}

/** @param {Document} page */
function showRefusal(page) {
  document.title = page.title;
  morph(document.body, page.body);
  isFilled = false;
}

/** @param {Document} page */
function fill(page) {
  morph(document.body, page.body);
  isFilled = true;
  follow();
  revisit();
  document.dispatchEvent(new Event("page"));
}

/** @param {Document} page */
function patch(page) {
  const height = document.documentElement.scrollHeight;
  const wasAtTheEnd = height - innerHeight - scrollY < AT_THE_END;
  const focus = document.activeElement;
  morph(document.body, page.body);
  if (!focus?.isConnected) one("#main")?.focus({ preventScroll: true });
  if (wasAtTheEnd && document.documentElement.scrollHeight !== height) follow();
}

function follow() {
  if (one("[data-follow]")) scrollTo(0, document.documentElement.scrollHeight);
}

/** @param {string} words */
function setLink(words) {
  const link = one("#link");
  if (link && !hasQuit && link.textContent !== words) link.textContent = words;
}

/** @param {Update} update */
function handle({ type, id, approvals = [] }) {
  if (type === "change") {
    // A hidden tab does not refresh.
    const count = approvals.length ? `(${approvals.length}) ` : "";
    if (document.hidden) document.title = document.title.replace(/^(\(\d+\) )?/, count);
    refresh(PAUSE.change);
  } else if (type === "output") {
    if (one("[data-follow]")?.dataset.follow === id) refresh(PAUSE.change);
    else if (one(`#job-${id}`)) refresh(PAUSE.output);
  } else if (type === "quit") {
    setLink("The dashboard has quit");
    hasQuit = true;
    clearTimeout(timer);
    one("#main")?.setAttribute("inert", "");
  } else {
    setLink("Reconnecting…");
  }
}

/** A browser allows six connections to a server, so one tab listens for all. */
async function listen() {
  if (isListening) return;
  isListening = true;
  await navigator.locks.request("updates", relay);
  isListening = false;
}

/** Ends with the server or its key, so that a tab of the next server on this port can take over. */
async function relay() {
  while (!hasQuit) {
    try {
      const answer = await request("/live");
      if (!answer.ok || !answer.body) return;
      for await (const { type, data } of events(answer.body)) share({ ...JSON.parse(data), type });
    } catch {
      // A stream that breaks is opened again, like one that ends.
    }
    if (hasQuit) return;
    share({ type: "error" });
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

/** @param {Update} update */
function share(update) {
  if (update.approvals) announce(update.approvals);
  tabs.postMessage(update);
  handle(update);
}

tabs.addEventListener("message", (event) => handle(event.data));
document.addEventListener("visibilitychange", () => refresh());

on("input", "#search", (field) => {
  const address = new URL(location.href);
  address.searchParams.set("q", typedIn(field));
  address.searchParams.delete("page");
  history.replaceState(null, "", address);
  refresh(PAUSE.change);
});

fetchPage();
