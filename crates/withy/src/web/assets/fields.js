// Builds a request's body from a form.

import { post, Refusal, ROOT } from "./api.js";
import { all, isField, on } from "./dom.js";

/** The server's limit. A larger file is not even read. */
const MAX_FILE_BYTES = 10 << 20;

/**
 * Empty fields are omitted, and so take their defaults.
 * @param {HTMLElement} form
 * @returns {Promise<Record<string, unknown>>}
 */
export async function bodyOf(form) {
  const body = JSON.parse(form.dataset.body ?? "{}");
  for (const field of all("[name]:enabled:not([name^=_])", form).filter(isField)) {
    if (field.closest("[data-optional]")?.checkVisibility() === false) continue;
    const values = await valuesOf(field);
    if (field.matches("[data-list], [type=file]"))
      body[field.name] = [...(body[field.name] ?? []), ...values];
    else if (values.length) body[field.name] = values[0];
  }
  const questions = all("[data-question]", form);
  if (questions.length) body.answers = questions.map(answerTo);
  return body;
}

/**
 * @param {HTMLElement} question
 * @returns {string} The chosen options, and what was typed.
 */
function answerTo(question) {
  const fields = all(":checked, [type=text]", question).filter(isField);
  const texts = fields.map((field) => field.value.trim());
  return texts.filter(Boolean).join(", ");
}

// In a single-choice question, an option and free text replace each other.
on("input", "[data-question]:has([type=radio])", (question, event) => {
  for (const other of question.querySelectorAll("input")) {
    if (other === event.target) continue;
    if (other.type === "radio") other.checked = false;
    else other.value = "";
  }
});

/**
 * @param {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} field
 * @returns {Promise<unknown[]>}
 */
async function valuesOf(field) {
  const [text, isList] = [field.value.trim(), "list" in field.dataset];
  if (field instanceof HTMLInputElement && field.files)
    return Promise.all([...field.files].map(upload));
  if (field.type === "checkbox" && !isList) return [field.matches(":checked")];
  if (field.matches("[type=checkbox], [type=radio]")) {
    if (!field.matches(":checked")) return [];
    return ["json" in field.dataset ? JSON.parse(text) : field.value];
  }
  if (!text) return [];
  if (field.type === "number") return [Number(text)];
  if (isList) return text.split(/\s*\n\s*/);
  return [field.type === "textarea" ? field.value : text];
}

/**
 * @param {File} file
 * @returns {Promise<string>} Its path on the server.
 */
async function upload(file) {
  if (file.size > MAX_FILE_BYTES) {
    throw new Refusal({
      message: `${file.name} is larger than 10 MiB`,
      hint: "attach a smaller file",
    });
  }
  const address = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
  const stored = await post(`${ROOT}/attachments`, {
    name: file.name,
    base64: address.split(",")[1] ?? "",
  });
  return Object(stored).path;
}
