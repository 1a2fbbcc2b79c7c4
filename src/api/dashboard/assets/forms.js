// Reads forms into the API's bodies, and shows why one was refused.

import { Refusal, readJson } from "./api.js";
import { say } from "./dom.js";

/** Runs `work` with the button marked as busy. A refusal is shown in `alert`. */
export async function attempt(button, alert, work) {
  // Not `disabled`, which would take the keyboard's focus away.
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  say(alert, null);
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    say(alert, error.message);
  } finally {
    button.ariaBusy = null;
  }
}

export function onSubmit(form, work) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form.querySelector("button.primary"), form.querySelector("[role=alert]"), work);
  });
}

export function lines(field) {
  return field.value.split("\n").map((line) => line.trim()).filter(Boolean);
}

const PYTHON = new Map([["True", true], ["False", false], ["None", null]]);

/** A value that reads as JSON, or as one of Python's constants, is that. Any other is text. */
export function typed(text) {
  try {
    return PYTHON.has(text) ? PYTHON.get(text) : readJson(text);
  } catch {
    return text;
  }
}

/** The object in a field of `name=value` lines or of JSON. Undefined if the field is empty. */
export function pairs(field, read = (text) => text) {
  const label = field.labels[0].firstChild.textContent.trim();
  if (field.value.trim().startsWith("{")) {
    try {
      return readJson(field.value.trim());
    } catch (error) {
      throw new Refusal(`${label}: the JSON is wrong: ${error.message}`);
    }
  }
  const found = new Map();
  for (const line of lines(field)) {
    const [, name, value] = line.match(/^([^=]+?)\s*=\s*(.*)$/) ?? [];
    if (!name) throw new Refusal(`${label}: write “${line}” as name=value.`);
    if (found.has(name)) throw new Refusal(`${label}: ${name} is given twice.`);
    found.set(name, read(value));
  }
  return found.size ? Object.fromEntries(found) : undefined;
}

/** What the template's `crawl_fields` hold. */
export function inputsOf({ elements }) {
  const urls = lines(elements.start_urls);
  return {
    args: pairs(elements.args),
    settings: pairs(elements.settings, typed),
    start_urls: urls.length ? urls : undefined,
    priority: Number(elements.priority.value),
  };
}

/** The `project` and `spider` in an element's data, each undefined if it has none. */
export function spiderOf(holder) {
  return { project: holder?.dataset.project || undefined, spider: holder?.dataset.spider };
}

export function chosenSpider(select) {
  return spiderOf(select.selectedOptions[0]);
}

/** A URL as people paste it. */
export function typedUrl(field) {
  const text = field.value.trim();
  return /^[a-z][a-z0-9+.-]*:\/\//i.test(text) ? text : `https://${text}`;
}
