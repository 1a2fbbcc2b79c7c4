// Shows a fetched page in the template's `page_frame`, marks its elements and reports clicks.
//
// The frame runs no script and can make no request. Nodes go by their numbers in the service's own
// tree, so what is clicked or marked here is what a spider's query finds.

import { call } from "./api.js";

const SVG = "http://www.w3.org/2000/svg";
// SVG's names have capitals that HTML's parser folds.
const CAPITALS = ["viewBox", "preserveAspectRatio", "linearGradient", "radialGradient", "clipPath"];
const spelt = (name) => CAPITALS.find((known) => known.toLowerCase() === name) ?? name;

// A browser's own parser nests no deeper, and its layout may crash if we do.
const DEEPEST = 500;

const STYLE = `
  :where(html) { background: #fff; color-scheme: light }
  :where([data-xml]) { margin: 2px 0 2px 1em; font: 13px/1.5 monospace }
  [data-xml]::before { content: "<" attr(data-xml) "> "; color: #777 }
  * { cursor: crosshair !important }
  [data-netweir-hover] { outline: 2px dashed #0b7a75 !important; outline-offset: -1px !important }
  [data-netweir-match] { outline: 2px solid #e08a00 !important; outline-offset: -1px !important;
    background-color: #ffc94d66 !important }`;

export class PageView {
  #frame;
  #elements = new Map();
  #origins = new WeakMap();
  #marked = new Map();

  /** The `id`, `url`, `status` and `nodes` of the page that is shown. */
  page = null;

  /** Called with the number of a clicked element, that element, and the event. */
  onPick = () => {};

  /** `style` is CSS for marks of your own: a mark `x` is the attribute `data-netweir-x`. */
  constructor(frame, style = "") {
    this.#frame = frame;
    this.style = STYLE + style;
  }

  /** Fetches `{url, project, spider}` through the service, and shows it. */
  async open(wanted) {
    await this.show(await call("POST", "/ui/pages", wanted));
  }

  /** Shows a page as the service gave it, or with null nothing. */
  async show(page) {
    const frame = this.#frame;
    if (frame.contentDocument.URL === "about:blank" || frame.contentDocument.readyState !== "complete") {
      await new Promise((loaded) => frame.addEventListener("load", loaded, { once: true }));
    }
    const doc = frame.contentDocument;
    this.page = page;
    this.#elements.clear();
    this.#marked.clear();
    const root = this.#build(doc, page ?? { nodes: [] });
    root.appendChild(doc.createElement("style")).textContent = this.style;
    doc.documentElement.replaceWith(root);
    frame.contentWindow.scrollTo(0, 0);
    root.addEventListener("mouseover", (event) => this.mark([this.numberOf(event.target)], "hover"));
    root.addEventListener("mouseleave", () => this.mark([], "hover"));
    root.addEventListener("auxclick", (event) => event.preventDefault());
    root.addEventListener("click", (event) => {
      event.preventDefault();
      const number = this.numberOf(event.target);
      if (number) this.onPick(number, event.target, event);
    });
  }

  #build(doc, { nodes, images }) {
    const root = doc.createElement("html");
    const places = new Map([[0, { holder: root, depth: 0 }]]);
    for (const { number, parent, name, attributes = [], text, image } of nodes) {
      const { holder, depth } = places.get(parent);
      if (!name) {
        // A text is marked through the element around it.
        const around = this.#elements.get(parent) ?? root;
        this.#elements.set(number, around);
        around.append(text ?? "");
        continue;
      }
      const isSvg = name === "svg" || (holder.namespaceURI === SVG && holder.localName !== "foreignobject");
      // A form's fields, and an image's name, would hide the DOM's own properties from us.
      const plain = name === "form" ? "div" : /^[a-z][a-z0-9-]*$/i.test(name) ? name : "span";
      let made = root;
      if (name !== "html" || parent) {
        made = holder.appendChild(isSvg ? doc.createElementNS(SVG, spelt(plain)) : doc.createElement(plain));
      }
      for (const [key, value] of attributes) {
        if (/^[a-z_][\w.-]*$/i.test(key) && key !== "name") made.setAttribute(spelt(key), value);
      }
      // The page's links and fields are no stops for the keyboard.
      if (made.tabIndex >= 0) made.tabIndex = -1;
      if (images[image]) made.src = images[image];
      if (text) made.append(text);
      if (number) places.set(number, { holder: depth < DEEPEST ? made : holder, depth: depth + 1 });
      this.#elements.set(number, made);
      this.#origins.set(made, { number, name: made.dataset.xml ?? name });
    }
    return root;
  }

  numberOf(element) {
    return this.#origins.get(element)?.number;
  }

  /** The name that the element has in the page. */
  nameOf(element) {
    return this.#origins.get(element)?.name;
  }

  /** Undefined for a node that is not shown, such as a script. */
  elementOf(number) {
    return this.#elements.get(number);
  }

  /** Gives the mark to these nodes, and takes it from all others. */
  mark(numbers, mark = "match") {
    const attribute = `data-netweir-${mark}`;
    for (const element of this.#marked.get(mark) ?? []) element.removeAttribute(attribute);
    const elements = numbers.map((number) => this.elementOf(number)).filter(Boolean);
    for (const element of elements) element.setAttribute(attribute, "");
    this.#marked.set(mark, elements);
  }

  /** Scrolls the frame, and not the page around it, until the node is in view. */
  reveal(number) {
    const box = this.elementOf(number)?.getBoundingClientRect();
    const view = this.#frame.contentWindow;
    if (box && (box.top < 0 || box.bottom > view.innerHeight)) view.scrollBy(0, box.top - view.innerHeight / 4);
  }

  /** Runs `{css}` or `{xpath}` in the service. Gives `{count, matches: [{node, text}]}` or `{error}`. */
  query(asked) {
    return call("POST", `/ui/pages/${this.page.id}/matches`, asked);
  }
}
