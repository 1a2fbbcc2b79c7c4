// The editor's list of fields: each with its name, its type, and its values on the page that is shown.

import { element } from "./dom.js";

const TYPES = ["text", "number", "price", "date", "url", "image", "safe html", "raw html", "geopoint"];
const PLAIN = { spellcheck: "false", autocomplete: "off", autocapitalize: "off" };

function on(type, made, act) {
  made.addEventListener(type, () => act(made.value));
  return made;
}

/** `change` sends an edit now; `arm` has the next click on the page complete one. */
export function fieldRows(fields, { change, arm }) {
  if (!fields.length) return [element("li", { class: "empty" }, "Each value that you click becomes a field.")];
  return fields.map(({ name: field, type, cells }, number) => {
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

    const name = control("input", "name", `Name of ${field}`, { class: "name mono", value: field, ...PLAIN });
    const types = control("select", "type", `Type of ${field}`, {}, TYPES.map((one) => new Option(one, one, false, one === type)));
    const heading = element(
      "div",
      { class: "value" },
      on("change", name, (to) => change({ do: "rename", field, to })),
      !cells[0].is_nested && on("change", types, (to) => change({ do: "retype", field, to })),
      action("remove", `Remove ${field}`, "✕", () => change({ do: "remove", field })),
    );
    return element("li", {}, heading, cells.flatMap(cell));
  });
}
