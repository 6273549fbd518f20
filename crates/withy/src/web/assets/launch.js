// Fills in the launch form: templates, and the refs of the chosen repository.

import { ROOT } from "./api.js";
import { all, isField, make, on, one, typedIn } from "./dom.js";
import { request } from "./session.js";

on("change", "#template", (choice) => {
  const task = one("#task");
  if (!isField(task) || !typedIn(choice)) return;
  // The template is appended to what was typed.
  task.value = [task.value.trimEnd(), typedIn(choice)].filter(Boolean).join("\n\n");
  if (isField(choice)) choice.value = "";
  task.focus();
});

on("focusin", "[data-bases] [name=base]", async (field) => {
  const form = field.closest("form") ?? document;
  const repos = all("[name=repo], [name=repos]:checked, textarea[name=repos]", form).map(typedIn);
  const member = one("[name=groups]:checked", form)?.dataset.member;
  const repo = repos.join("\n").trim().split("\n")[0] || member;
  if (!repo) return;
  // Without suggestions a base can still be typed, and the launch reports a bad repository.
  const answer = await request(`${ROOT}/bases?${new URLSearchParams({ repo })}`).catch(
    () => undefined,
  );
  /** @type {Record<string, string[]>} */
  const refs = answer?.ok ? await answer.json() : {};
  const offers = Object.entries(refs).flatMap(([label, names]) =>
    names.map((value) => make("option", { value, label })),
  );
  one("#bases", form)?.replaceChildren(...offers);
});
