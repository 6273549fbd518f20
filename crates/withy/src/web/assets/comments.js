// Comments on the lines of a diff. They wait in the browser until they are sent as one message.

import { post, ROOT } from "./api.js";
import { all, make, on, one, typedIn } from "./dom.js";
import { attempt } from "./forms.js";
import { remark, tell } from "./notices.js";

/** @typedef {{ job: string, path: string, side: string, line: number, code: string, text: string }} Draft */

/** @returns {Draft[]} */
function drafts() {
  return JSON.parse(localStorage.getItem("comments") ?? "[]");
}

/** @returns {Draft[]} The drafts for the jobs on this page. */
function draftsHere() {
  const jobs = one("#comments")?.dataset.jobs?.split(" ") ?? [];
  return drafts().filter(({ job }) => jobs.includes(job));
}

/**
 * @param {Draft} draft
 * @returns {string}
 */
function place({ job, path, side, line }) {
  return JSON.stringify([job, path, side, line]);
}

/** @param {Draft} draft A draft without text is deleted. */
function save(draft) {
  const others = drafts().filter((other) => place(other) !== place(draft));
  localStorage.setItem("comments", JSON.stringify(draft.text.trim() ? [...others, draft] : others));
  count();
}

/** @param {Draft} draft */
function drop(draft) {
  save({ ...draft, text: "" });
  rowOf(draft)?.remove();
}

/**
 * @param {Draft} draft
 * @returns {HTMLElement | undefined}
 */
function rowOf(draft) {
  return all("tr.comment").find((row) => row.dataset.place === place(draft));
}

function count() {
  const [bar, { length }] = [one("#comments"), draftsHere()];
  if (!bar) return;
  bar.hidden = length === 0;
  one("strong", bar)?.replaceChildren(length === 1 ? "1 comment" : `${length} comments`);
}

/**
 * @param {HTMLElement} number The button of its line.
 * @param {Draft} draft
 * @returns {HTMLElement} The row with its field.
 */
function edit(number, draft) {
  const field = make("textarea", {
    value: draft.text,
    rows: 2,
    placeholder: "What should change here?",
    ariaLabel: `Comment on line ${draft.line}`,
    oninput: () => save({ ...draft, text: field.value }),
    onkeydown: ({ key }) => {
      if (key !== "Escape") return;
      if (field.value.trim()) number.focus();
      else leave();
    },
  });
  const leave = () => {
    drop(draft);
    number.focus();
  };
  const remove = make("button", { className: "quiet", onclick: leave }, "Drop");
  const colSpan = all("col", number.closest("table") ?? document).length;
  const row = make(
    "tr",
    { className: "comment" },
    make("td", { colSpan }, make("div", {}, field, remove)),
  );
  row.dataset.place = place(draft);
  number.closest("tr")?.after(row);
  return row;
}

/** Shows the drafts whose lines have just been fetched. */
function showDrafts() {
  const files = all(".file[data-job]");
  for (const draft of draftsHere().filter((draft) => !rowOf(draft))) {
    const file = files.find(
      ({ dataset }) => dataset.job === draft.job && dataset.path === draft.path,
    );
    const numbers = file ? all(`[data-side=${draft.side}]`, file) : [];
    const number = numbers.find((it) => Number(it.textContent) === draft.line);
    if (number) edit(number, draft);
  }
}

on("click", ".file[data-job] [data-side]", (number) => {
  const { job = "", path = "" } = number.closest("section")?.dataset ?? {};
  const cells = all("td", number.closest("tr") ?? document);
  const code = cells
    .slice(cells.findIndex((cell) => cell.contains(number)))
    .find((cell) => cell.matches(".code"));
  const pieces = [...(code?.childNodes ?? [])].filter(
    (it) => !(it instanceof Element && it.matches(".ending")),
  );
  const draft = {
    job,
    path,
    side: number.dataset.side ?? "",
    line: Number(number.textContent),
    code: pieces.map((it) => it.textContent).join(""),
    text: "",
  };
  one("textarea", rowOf(draft) ?? edit(number, draft))?.focus();
});

on("reset", "#comments", () => draftsHere().forEach(drop));

on("submit", "#comments", (bar, event) => {
  event.preventDefault();
  if (bar.hidden) return;
  attempt(bar, async () => {
    for (const [job, own] of Map.groupBy(draftsHere(), ({ job }) => job)) {
      const comments = own.map(({ job: _, ...comment }) => comment);
      const text = typedIn(one("input", bar));
      Object(await post(`${ROOT}/trees/${job}/send`, { text, comments })).remarks.forEach(remark);
      own.forEach(drop);
    }
    bar.closest("form")?.reset();
    tell("Sent, as one message.");
  });
});

document.addEventListener("part", showDrafts);
addEventListener("storage", count);
document.addEventListener("page", count);
