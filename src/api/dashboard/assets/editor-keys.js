// Takes a value without a mouse: type some of its text, step with the arrows, and press Enter.

const LONGEST_SAID = 120;

export class Cursor {
  #view;
  #input;
  #status;
  #resting = "";
  #found = [];
  #at = -1;

  /** `pick` is called with the number of the node that is taken. */
  constructor(view, input, status, pick) {
    [this.#view, this.#input, this.#status] = [view, input, status];
    input.addEventListener("input", () => this.#search(input.value.trim() ? 0 : -1));
    input.addEventListener("keydown", (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      const node = this.#found[this.#at]?.node;
      if (step) {
        event.preventDefault();
        if (this.#at < 0) this.#search(0);
        else this.#move((this.#at + step + this.#found.length) % this.#found.length);
      } else if (event.key === "Enter" && node) {
        this.reset();
        pick(node);
      }
    });
  }

  /** Shows `resting` until the next search. */
  reset(resting = this.#resting) {
    this.#resting = resting;
    this.#input.value = "";
    this.#move(-1);
  }

  #search(at) {
    const wanted = this.#input.value.trim().toLowerCase();
    const found = new Map();
    for (const { number, name, text } of this.#view.page.nodes) {
      if (name ? name !== "img" : !text?.trim()) continue;
      const holder = this.#view.elementOf(number);
      const said = name ? `image ${holder.alt}` : holder.textContent.replace(/\s+/g, " ").trim();
      const node = this.#view.numberOf(holder);
      if (said.toLowerCase().includes(wanted) && holder.checkVisibility()) found.set(node, { node, said });
    }
    this.#found = [...found.values()];
    this.#move(found.size ? at : -1);
  }

  #move(at) {
    this.#at = at;
    const { node, said } = this.#found[at] ?? {};
    this.#view.mark([node], "match");
    this.#view.reveal(node);
    const idle = this.#input.value.trim() ? "No such text on the page." : this.#resting;
    this.#status.textContent = node ? `${at + 1} of ${this.#found.length}: ${said.slice(0, LONGEST_SAID)}` : idle;
  }
}
