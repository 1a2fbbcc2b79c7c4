// Makes and updates elements. Strings only ever become text.

export function element(name, attributes, ...children) {
  const made = document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children.flat().filter((child) => child != null && child !== false));
  return made;
}

/** Reads HTML that one of the service's own templates made. */
export function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

/** Shows the text in the element, or with none hides it. */
export function say(target, text) {
  if (target.textContent !== (text ?? "")) target.textContent = text ?? "";
  target.hidden = !text;
}

/** Makes `old` like `fresh` with few changes, so that focus, selection and scrolling survive. */
export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // These two belong to the reader.
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const named = new Map();
  for (const child of [...old.children].filter((child) => child.id)) {
    if (wanted.has(child.id)) named.set(child.id, child);
    else child.remove();
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const alike = next && !next.id && next.nodeName === child.nodeName ? next : null;
    const twin = child.id ? named.get(child.id) : alike;
    if (!twin) {
      old.insertBefore(child, next);
      continue;
    }
    while (next && next !== twin) next = discard(next);
    if (next) next = next.nextSibling;
    else old.append(twin);
    morph(twin, child);
  }
  while (next) next = discard(next);
}

function discard(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

const FORMS = {
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" }),
  clock: new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" }),
};
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

function fromNow(date) {
  const seconds = (date - Date.now()) / 1000;
  if (seconds <= 1 && seconds > -10) return "just now";
  const [size, unit] = UNITS.find(([size]) => Math.abs(seconds) >= size);
  const span = `${Math.floor(Math.abs(seconds) / size)} ${unit}`;
  return seconds < 0 ? `${span} ago` : `in ${span}`;
}

/** Rewrites the times under `root` for the reader. */
export function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    if (Number.isNaN(date.getTime())) continue;
    time.textContent = FORMS[time.dataset.form]?.format(date) ?? fromNow(date);
    time.title = FORMS.full.format(date);
  }
}
