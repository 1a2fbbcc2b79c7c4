// The sample editor: holds the draft, sends each click to the service, and shows what comes back.

import { Refusal, call, latest } from "./api.js";
import { element, say } from "./dom.js";
import { fieldRows } from "./editor-fields.js";
import { Cursor } from "./editor-keys.js";
import { SpiderForm } from "./editor-spider.js";
import { attempt, onSubmit, typedUrl } from "./forms.js";
import { PageView } from "./page-view.js";
import { itemTable } from "./results.js";

const MOST_TRIES = 6;
const MARKS = `
  [data-netweir-value] { outline: 2px solid #0b7a75 !important; outline-offset: -1px !important;
    background-color: #4cc9bf55 !important }`;

const byId = (id) => document.getElementById(id);
const opened = JSON.parse(byId("editor").dataset.opened);
const view = new PageView(document.querySelector("iframe"), MARKS);
const address = byId("address");

let samples = opened?.draft.samples ?? [];
const earlier = [];
let tries = [];
/** The `page` id and `url` of what is shown, and which `item` of it is being corrected. */
let shown = null;
/** The edit that the next click completes, with its `hint`. Without one, a click adds a field. */
let armed = null;
/** New names by old, for the edits that were begun before a renaming came back. */
const renamed = new Map();

const spider = new SpiderForm(byId("spider"), opened, ask);

function ask(what, asked) {
  const draft = { ...spider.options(), samples };
  return call("POST", `/ui/editor/${what}`, { project: spider.project, draft, asked });
}

// Each change starts from the samples that the one before it gave.
let queue = Promise.resolve();
function inTurn(work) {
  const done = queue.then(work);
  queue = done.catch(() => {});
  return done;
}
spider.inTurn = inTurn;

// A click is lost if its button is replaced while it is held down.
let released = Promise.resolve();
byId("fields").addEventListener("pointerdown", ({ target }) => {
  if (!target.matches("button")) return;
  released = new Promise((resume) => {
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(resume), { once: true });
  });
});

function arm(edit, hint) {
  armed = edit;
  byId("hint").textContent = hint ?? (samples.length ? "Click a value to add it as a field." : "Click a value on the page.");
  byId("prompt").classList.toggle("armed", Boolean(edit));
  byId("cancel").hidden = !edit;
  if (!edit) return;
  if (!matchMedia("(pointer: coarse)").matches) byId("find").focus({ preventScroll: true });
  byId("prompt").scrollIntoView({ block: "nearest" });
}

function showFields({ fields, is_list, url }) {
  const list = byId("fields");
  // What is being typed outlasts the list.
  const { dataset, value, defaultValue, selectionStart, selectionEnd } = document.activeElement;
  const key = list.contains(document.activeElement) && dataset.key;
  list.inert = true;
  list.replaceChildren(...fieldRows(fields, { change: (edit) => list.inert || change(edit), arm }));
  list.inert = false;
  const again = key && list.querySelector(`[data-key="${key}"]`);
  if (again) again.focus();
  if (again && again.defaultValue === defaultValue && defaultValue !== undefined) {
    again.value = value;
    again.setSelectionRange(selectionStart, selectionEnd);
  }
  view.mark(fields.flatMap(({ cells }) => cells.flatMap(({ nodes }) => nodes)), "value");
  const place = samples.findIndex((sample) => sample.url === url) + 1;
  say(byId("standing"), place ? `sample ${place} of ${samples.length}` : samples.length ? "no sample yet" : null);
  byId("teaching").hidden = false;
  byId("undo").hidden = !earlier.length;
  byId("repeat").hidden = is_list || !fields.length;
  byId("single").hidden = !is_list;
}

async function teach(edit) {
  if (renamed.has(edit?.field)) edit = { ...edit, field: renamed.get(edit.field) };
  const taught = await ask("teach", { ...shown, edit });
  await released;
  if (edit?.do === "rename") renamed.set(edit.field, edit.to.trim());
  for (const { name } of taught.fields) renamed.delete(name);
  if (edit) replace(taught.samples);
  shown.url = taught.url;
  showFields(taught);
  if (!edit || edit.node || !armed) arm(null);
  tryPages();
}

function replace(next) {
  earlier.push(samples);
  samples = next;
  spider.changed();
}

function reported(work) {
  return inTurn(async () => {
    await attempt(byId("teaching"), byId("mistake"), work);
    byId("mistake").scrollIntoView({ block: "nearest" });
  });
}

function change(edit) {
  return reported(async () => {
    await teach(edit);
    if (edit.do !== "add" || document.activeElement.matches("#fields input")) return;
    const name = [...byId("fields").querySelectorAll(".name")].at(-1);
    // A phone would scroll away from the page, and raise its keyboard.
    if (matchMedia("(width >= 64rem)").matches) name.select();
  });
}

function pick(node) {
  const edit = armed ?? { do: "add" };
  change(edit.do === "repeat" ? { ...edit, node } : { ...edit, node, link: byId("link").checked });
}

function open(url, { item = 0, fresh = false } = {}) {
  address.elements.url.value = url;
  return inTurn(async () => {
    const page = await ask("page", { url, fresh });
    byId("blank").hidden = true;
    byId("shown").hidden = false;
    await view.show(page);
    shown = { page: page.id, url, item };
    cursor.reset(`${page.status} · ${page.url}`);
    say(byId("mistake"), null);
    spider.suggestName(page.url);
    await teach();
  });
}

function visit(url, options) {
  attempt(address.querySelector("button"), address.querySelector("[role=alert]"), () => open(url, options));
  byId("stage").scrollIntoView({ block: "nearest" });
}

function button(text, label, act) {
  const made = element("button", { type: "button", class: "quiet", "aria-label": label }, text);
  made.addEventListener("click", act);
  return made;
}

/** The service's advice is for a spider's file. */
function doubt(why) {
  const text = why
    .replace(/; name the decimal mark, as in Mark.*$/, ". Choose its field’s decimal mark under Fields.")
    .replace(/; name the order, as in Mark.*$/, ". Choose its field’s date order under Fields.");
  return element("p", { class: "notice warn" }, `A value is left out: ${text}`);
}

function result({ url, count, items, doubts = [], error }) {
  const isSample = samples.some((sample) => sample.url === url);
  const forget = () =>
    reported(async () => {
      tries = tries.filter((other) => other !== url);
      if (isSample) replace(samples.filter((sample) => sample.url !== url));
      await (shown ? teach() : tryPages());
    });
  const heading = element(
    "div",
    { class: "source" },
    element("span", { class: "mono" }, url),
    isSample && element("span", { class: "state finished" }, "sample"),
    !error && element("span", { class: "tally" }, `${count} ${count === 1 ? "item" : "items"}`),
    button(isSample ? "Show" : "Correct", `${isSample ? "Show" : "Correct"} ${url}`, () => visit(url)),
    (isSample || tries.includes(url)) && button("Remove", `Remove ${url}`, forget),
  );
  const own = (item) => Object.fromEntries(Object.entries(item).filter(([name, value]) => name !== "url" || value !== url));
  const table = items.length ? itemTable(items.map(own)) : null;
  if (items.length > 1 && !isSample) {
    table.querySelector("thead tr").append(element("td", {}));
    table.querySelectorAll("tbody tr").forEach((row, item) => {
      row.append(element("td", { class: "n" }, button("Correct", `Correct item ${item + 1}`, () => visit(url, { item }))));
    });
  }
  const nothing = element("p", { class: error ? "empty bad" : "empty" }, error ?? "No item: this page is not like a sample.");
  return element("section", { "data-url": url }, heading, doubts.map(doubt), table ?? nothing);
}

function addTry(url) {
  tries = [url, ...tries.filter((other) => other !== url)].slice(0, MOST_TRIES);
  return tryPages();
}

const tryPages = latest(
  async () => {
    byId("trial").hidden = !samples.length;
    if (!samples.length) return {};
    byId("results").ariaBusy = "true";
    const urls = new Set([...tries, shown?.url, ...samples.map(({ url }) => url)].filter(Boolean));
    return ask("items", [...urls]);
  },
  ({ error, pages = [], suggestions = [] }) => {
    byId("results").ariaBusy = null;
    // With no items to show, the samples are still listed, so that a bad one can go.
    const listed = error ? samples.map(({ url }) => ({ url, items: [], error: "Nothing was learned." })) : pages;
    const why = error && element("p", { class: "notice bad", role: "alert" }, error);
    byId("results").replaceChildren(...[why, ...listed.map(result)].filter(Boolean));
    const offer = (url) => button(url.slice(new URL(url).origin.length), `Try ${url}`, () => addTry(url));
    byId("suggestions").replaceChildren(...(suggestions.length ? ["Or try", ...suggestions.map(offer)] : []));
  },
);

const cursor = new Cursor(view, byId("find"), byId("cursor"), pick);
view.onPick = pick;
spider.onFetchChange = () => shown && visit(shown.url);

onSubmit(address, () => open(typedUrl(address.elements.url), { fresh: true }));
onSubmit(byId("other"), async () => {
  const { url } = byId("other").elements;
  if (!URL.canParse(typedUrl(url))) throw new Refusal(`“${url.value}” is not a URL.`);
  const wanted = new URL(typedUrl(url)).href;
  url.value = "";
  await addTry(wanted);
});
byId("repeat").addEventListener("click", () => arm({ do: "repeat" }, "Click a second record, like the one that you marked."));
byId("single").addEventListener("click", () => change({ do: "single" }));
byId("cancel").addEventListener("click", () => arm(null));
byId("undo").addEventListener("click", () =>
  reported(async () => {
    samples = earlier.pop() ?? samples;
    spider.changed();
    await teach();
  }),
);
document.addEventListener("keydown", (event) => event.key === "Escape" && arm(null));

if (samples.length) {
  visit(samples[0].url);
  tryPages();
}
spider.review();
