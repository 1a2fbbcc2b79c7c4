// Shows what `/parse` gave.

import { element } from "./dom.js";

const MOST_ROWS = 200;
const MOST_COLUMNS = 40;
const LONGEST_CELL = 1000;

function cell(value) {
  const isText = typeof value === "string";
  const text = isText ? value : (JSON.stringify(value) ?? "");
  const shown = text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text;
  return element("td", isText ? {} : { class: "json" }, shown);
}

/** A row for each item and a column for each field; or, for one item, a row for each field. */
export function itemTable(items) {
  const rows = items.slice(0, MOST_ROWS).map((item) => new Map(Object.entries(item)));
  const names = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  const columns = names.slice(0, MOST_COLUMNS);
  const head = (name) => element("th", {}, name);
  const parts =
    rows.length === 1
      ? [element("tbody", {}, names.map((name) => element("tr", {}, head(name), cell(rows[0].get(name)))))]
      : [
          element("thead", {}, element("tr", {}, columns.map(head))),
          element("tbody", {}, rows.map((row) => element("tr", {}, columns.map((name) => cell(row.get(name)))))),
        ];
  return element("div", { class: "scroll short", tabindex: 0 }, element("table", { class: "data" }, parts));
}

function card(id, title, all, body) {
  const count = all.length > MOST_ROWS ? `the first ${MOST_ROWS} of ${all.length}` : `${all.length}`;
  const heading = element("h2", {}, title, " ", element("span", { class: "tally" }, count));
  return element("section", { class: "card", id }, heading, all.length ? body : element("p", { class: "empty" }, "None."));
}

function list(id, title, all, row) {
  const rows = all.slice(0, MOST_ROWS).map((one) => element("li", {}, row(one)));
  return card(id, title, all, element("ul", { class: "rows scroll short" }, rows));
}

function error({ kind, message, url, traceback }) {
  return [
    element("p", {}, element("strong", { class: "mono bad" }, kind), " ", message),
    url && element("p", { class: "dim" }, url),
    traceback && element("pre", {}, traceback),
  ];
}

/** `follow` is called with a request that the reader wants to try next. */
export function replyCards({ items, requests, dropped, errors }, follow) {
  const request = (one) => {
    const button = element("button", { class: "link", title: "Try this page" }, one.url);
    button.addEventListener("click", () => follow(one));
    const about = element("span", { class: "dim mono" }, one.method === "GET" ? "" : `${one.method} `, one.callback);
    return element("p", { class: "split" }, one.method === "GET" ? button : one.url, about);
  };
  const drop = ({ item, reason }) => [element("p", {}, reason), element("pre", {}, JSON.stringify(item))];
  return [
    errors.length && list("errors", "Errors", errors, error),
    card("items", "Items", items, itemTable(items)),
    dropped.length && list("dropped", "Dropped items", dropped, drop),
    list("requests", "Requests", requests, request),
  ].filter(Boolean);
}
