// Keeps the page current: the server says when something has changed, and the page fetches itself.

import { on, one, typedIn } from "./dom.js";
import { morph } from "./morph.js";
import { watchParts } from "./parts.js";
import { announce } from "./settings.js";

/** @typedef {{ id: string, name: string }} Request */
/** @typedef {{ type: string, id?: string, approvals?: Request[] }} News */

/** The least time between two refreshes, in milliseconds. */
const PAUSE = { change: 50, output: 1000, clock: 5000 };
const AT_THE_END = 80;

const tabs = new BroadcastChannel("news");
let [due, last, timer] = [Infinity, 0, 0];
let [isFetching, isListening, hasQuit] = [false, false, false];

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
    const answer = await fetch(address);
    if ([401, 404].includes(answer.status)) return location.reload();
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (!answer.ok) return setLink("This page is out of date");
    if (address === location.href && !hasQuit) show(page);
  } catch {
    setLink("Reconnecting…");
  } finally {
    [isFetching, last] = [false, performance.now()];
    refresh(PAUSE.clock);
  }
}

/** @param {Document} page */
function show(page) {
  const height = document.documentElement.scrollHeight;
  const wasAtTheEnd = height - innerHeight - scrollY < AT_THE_END;
  const focus = document.activeElement;
  document.title = page.title;
  morph(document.body, page.body);
  if (!focus?.isConnected) one("#main")?.focus({ preventScroll: true });
  if (wasAtTheEnd && document.documentElement.scrollHeight !== height) follow();
  watchParts();
  listen();
  setLink("");
}

function follow() {
  if (one("[data-follow]")) scrollTo(0, document.documentElement.scrollHeight);
}

/** @param {string} words */
function setLink(words) {
  const link = one("#link");
  if (link && !hasQuit && link.textContent !== words) link.textContent = words;
}

/** @param {News} news */
function hear({ type, id, approvals = [] }) {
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
  await navigator.locks.request("news", () => hasQuit || new Promise(relay));
  isListening = false;
}

/** @param {(value?: unknown) => void} end Lets a tab of the next server on this port take over. */
function relay(end) {
  const source = new EventSource("/live");
  for (const type of ["change", "output", "quit", "failure", "error"]) {
    source.addEventListener(type, (event) => {
      /** @type {News} */
      const news = { ...JSON.parse(event.data ?? "{}"), type };
      if (news.approvals) announce(news.approvals);
      tabs.postMessage(news);
      hear(news);
      if (hasQuit) source.close();
      if (source.readyState === EventSource.CLOSED) end();
    });
  }
}

tabs.addEventListener("message", (event) => hear(event.data));
document.addEventListener("visibilitychange", () => refresh());

on("input", "#search", (field) => {
  const address = new URL(location.href);
  address.searchParams.set("q", typedIn(field));
  address.searchParams.delete("page");
  history.replaceState(null, "", address);
  refresh(PAUSE.change);
});

follow();
listen();
// Something may have changed since the page was made.
refresh();
