// The form over `/parse`, and queries on the page beside its results.

import { call, latest, settled } from "./api.js";
import { element, say } from "./dom.js";
import { chosenSpider, onSubmit, pairs, typed, typedUrl } from "./forms.js";
import { PageView } from "./page-view.js";
import { replyCards } from "./results.js";

const byId = (id) => document.getElementById(id);
const form = byId("try");
const fields = form.elements;
const { language, query } = byId("query").elements;
const view = new PageView(document.querySelector("iframe"));

function listCallbacks(chosen) {
  const names = fields.spider.selectedOptions[0].dataset.callbacks?.split(" ").filter(Boolean) ?? [];
  const option = (name) => new Option(name, name, false, name === chosen);
  fields.callback.replaceChildren(new Option("Its default", ""), ...names.map(option));
}

function options() {
  return {
    url: typedUrl(fields.url),
    ...chosenSpider(fields.spider),
    callback: fields.callback.value || undefined,
    args: pairs(fields.args),
    settings: pairs(fields.settings, typed),
    meta: pairs(fields.meta, typed),
    cb_kwargs: pairs(fields.cb_kwargs, typed),
    depth: fields.depth.valueAsNumber > 1 ? fields.depth.valueAsNumber : undefined,
    rules: fields.rules.checked || undefined,
    pipelines: fields.pipelines.checked || undefined,
  };
}

function follow({ url, callback, meta, cb_kwargs }) {
  const text = (object) => (Object.keys(object).length ? JSON.stringify(object) : "");
  fields.url.value = url;
  fields.meta.value = text(meta);
  fields.cb_kwargs.value = text(cb_kwargs);
  fields.rules.checked = !callback;
  listCallbacks(callback);
  form.requestSubmit();
}

async function runSpider(body) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const url = quoted(`${location.origin}/parse`);
  byId("curl").textContent = `${form.dataset.curl} ${url} -d ${quoted(JSON.stringify(body))}`;
  byId("reply").replaceChildren(element("p", { class: "card empty" }, "Running the spider…"));
  let reply = {};
  try {
    reply = await call("POST", "/parse", body);
  } catch (error) {
    reply = error.problem ?? {};
    throw error;
  } finally {
    byId("reply").replaceChildren(...(reply.items ? replyCards(reply, follow) : []));
  }
}

const search = latest(
  async () => (view.page && query.value.trim() ? view.query({ [language.value]: query.value }) : {}),
  ({ count, matches = [], error }) => {
    if (!view.page) return;
    const counted = count === undefined ? null : `${count.toLocaleString("en")} ${count === 1 ? "match" : "matches"}`;
    say(byId("found"), error ?? counted ?? `${view.page.status} · ${view.page.url}`);
    byId("found").classList.toggle("bad", Boolean(error));
    byId("matches").replaceChildren(...matches.map(({ text }) => element("li", {}, text)));
    byId("matches").hidden = !matches.length;
    view.mark(matches.map(({ node }) => node));
    view.reveal(matches[0]?.node);
  },
);

const showPage = latest(
  async (wanted) => {
    say(byId("found"), "Fetching the page…");
    byId("found").classList.remove("bad");
    byId("matches").hidden = true;
    await view.show(null);
    return call("POST", "/ui/pages", wanted);
  },
  async (page) => {
    say(byId("found"), page.error);
    byId("found").classList.toggle("bad", Boolean(page.error));
    if (page.error) return;
    await view.show(page);
    search();
  },
);

onSubmit(form, async () => {
  const body = options();
  const { url, project, spider, callback } = body;
  // A URL's password stays out of the browser's history.
  const shown = Object.entries({ url: url.replace(/^([^/]*\/\/)[^/?#]*@/, "$1"), project, spider, callback });
  history.replaceState(null, "", `?${new URLSearchParams(shown.filter(([, value]) => value))}`);
  byId("outcome").hidden = false;
  byId("parsed").hidden = !spider;
  showPage({ url, project, spider });
  if (spider) await runSpider(body);
});

/** A query for the element and those like it: its name and first class, after its parent's. */
function likeOf(picked) {
  const isPlain = (name) => /^[a-z][\w-]*$/i.test(name);
  const describe = (one) => ({ name: view.nameOf(one), kind: [...one.classList].find(isPlain) });
  const own = describe(picked);
  const steps = own.kind || !view.numberOf(picked.parentElement) ? [own] : [describe(picked.parentElement), own];
  if (language.value === "css") return steps.map(({ name, kind }) => (kind ? `${name}.${kind}` : name)).join(" > ");
  return `//${steps.map(({ name, kind }) => (kind ? `${name}[has-class("${kind}")]` : name)).join("/")}`;
}

view.onPick = (_, picked) => {
  query.value = likeOf(picked);
  search();
};

byId("query").addEventListener("input", settled(search));
byId("query").addEventListener("submit", (event) => event.preventDefault());
byId("copy").addEventListener("click", () => {
  // The newer clipboard interface is missing over plain HTTP.
  getSelection().selectAllChildren(byId("curl"));
  document.execCommand("copy");
});
fields.spider.addEventListener("change", () => listCallbacks());
listCallbacks(fields.callback.dataset.first);
