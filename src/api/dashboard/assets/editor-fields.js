// The editor's list of fields: each with its name, its type, and its values on the page that is shown.

import { element } from "./dom.js";

const TYPES = ["text", "number", "price", "date", "url", "image", "safe html", "raw html", "geopoint"];
const DECIMAL = ["decimal", "Decimal mark", { ".": "Point: 1,234.50", ",": "Comma: 1.234,50" }];
const DATE_ORDER = ["date_order", "Date order", { dmy: "Day first: 25/03", mdy: "Month first: 03/25" }];
/** For each type that can read a text in two ways: the option that settles it, its label and its choices. */
const SETTLED_BY = { number: DECIMAL, price: DECIMAL, date: DATE_ORDER };
const PLAIN = { spellcheck: "false", autocomplete: "off", autocapitalize: "off" };

function on(type, made, act) {
  made.addEventListener(type, () => act(made.value));
  return made;
}

/** `change` sends an edit now; `arm` has the next click on the page complete one. */
export function fieldRows(fields, { change, arm }) {
  if (!fields.length) return [element("li", { class: "empty" }, "Each value that you click becomes a field.")];
  return fields.map(({ name: field, type, cells, decimal, date_order }, number) => {
    const control = (tag, key, label, attributes, ...children) =>
      element(tag, { "data-key": `${number}-${key}`, "aria-label": label, ...attributes }, ...children);
    const action = (key, label, text, act) => on("click", control("button", key, label, { class: "quiet", title: label }, text), act);

    const cell = ({ values, is_nested }, record) => {
      if (is_nested) return element("p", { class: "dim" }, values.join(" · ") || "Nested fields");
      const where = cells.length > 1 ? `${field} in record ${record + 1}` : field;
      const picker = (more, hint) => () => arm({ do: "pick", field, record, more }, hint);
      return (values.length ? values : [""]).map((value, at) => {
        const attributes = { value, placeholder: "Not on this page", ...PLAIN };
        const input = control("input", `${record}-${at}`, `Value of ${where}`, attributes);
        return element(
          "div",
          { class: "value" },
          on("change", input, (text) => change({ do: "write", field, record, at, text })),
          !at && action(`pick-${record}`, `Pick ${where}`, "Pick", picker(false, `Click the value of ${where}.`)),
          !at && action(`more-${record}`, `Add a value to ${where}`, "+", picker(true, `Click another value of ${where}.`)),
        );
      });
    };

    const settler = ([option, label, choices]) => {
      const now = { decimal, date_order };
      const all = [["", "As the site shows"], ...Object.entries(choices)];
      const options = all.map(([value, text]) => new Option(text, value, false, value === (now[option] ?? "")));
      const select = control("select", option, `${label} of ${field}`, {}, options);
      on("change", select, (to) => change({ do: "settle", field, ...now, [option]: to || null }));
      return element("label", { class: "value dim" }, label, select);
    };

    const name = control("input", "name", `Name of ${field}`, { class: "name mono", value: field, ...PLAIN });
    const types = control("select", "type", `Type of ${field}`, {}, TYPES.map((one) => new Option(one, one, false, one === type)));
    const heading = element(
      "div",
      { class: "value" },
      on("change", name, (to) => change({ do: "rename", field, to })),
      !cells[0].is_nested && on("change", types, (to) => change({ do: "retype", field, to })),
      action("remove", `Remove ${field}`, "✕", () => change({ do: "remove", field })),
    );
    return element("li", {}, heading, cells.flatMap(cell), type in SETTLED_BY && settler(SETTLED_BY[type]));
  });
}
