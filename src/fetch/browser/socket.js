// A WebSocket that Netweir opens for the page; see sockets.rs.
(address) => {
  if (window !== top) return;
  const { fetch, setTimeout, clearTimeout } = window;
  const STATES = { CONNECTING: 0, OPEN: 1, CLOSING: 2, CLOSED: 3 };
  const sockets = new Map();

  const base64 = async (data) => {
    const bytes = new Uint8Array(await new Blob([data]).arrayBuffer());
    return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  };

  class WebSocket extends EventTarget {
    readyState = STATES.CONNECTING;
    binaryType = "blob";
    protocol = "";
    extensions = "";
    bufferedAmount = 0;
    #id = String(Math.random());
    #posted = Promise.resolve();
    #timer;

    constructor(url, protocols = []) {
      super();
      this.url = new URL(url, document.baseURI).href.replace(/^http/, "ws");
      for (const type of ["open", "message", "error", "close"]) {
        this.addEventListener(type, (event) => this[`on${type}`]?.(event));
      }
      sockets.set(this.#id, (kind, data) => this.#hear(kind, data));
      this.#post({ url: this.url.replace(/^ws/, "http"), protocols: [protocols].flat().join(", ") });
    }

    send(data) {
      if (this.readyState === STATES.CONNECTING) throw new DOMException("", "InvalidStateError");
      const isBinary = data instanceof Blob || data instanceof ArrayBuffer || ArrayBuffer.isView(data);
      this.#post(isBinary ? base64(data).then((bytes) => ({ bytes })) : { text: String(data) });
    }

    close() {
      if (this.readyState >= STATES.CLOSING) return;
      this.readyState = STATES.CLOSING;
      this.#post({});
    }

    // A timer keeps the page from counting as settled while more may come.
    #expect(milliseconds) {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => {}, milliseconds);
    }

    #post(deed) {
      this.#expect(1000);
      const post = async () => {
        const body = JSON.stringify({ id: this.#id, ...(await deed) });
        await fetch(address, { method: "POST", mode: "no-cors", body });
      };
      this.#posted = this.#posted.then(post).catch(() => {});
    }

    #hear(kind, data) {
      this.#expect({ open: 1000, text: 200, bytes: 200 }[kind] ?? 0);
      if (kind === "open") {
        Object.assign(this, { readyState: STATES.OPEN, protocol: data });
        return this.dispatchEvent(new Event("open"));
      }
      if (kind === "bytes") {
        const { buffer } = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0));
        data = this.binaryType === "blob" ? new Blob([buffer]) : buffer;
      }
      if (data !== null) return this.dispatchEvent(new MessageEvent("message", { data }));
      this.readyState = STATES.CLOSED;
      sockets.delete(this.#id);
      const wasClean = kind === "close";
      if (!wasClean) this.dispatchEvent(new Event("error"));
      this.dispatchEvent(new CloseEvent("close", { wasClean, code: wasClean ? 1000 : 1006 }));
    }
  }

  Object.assign(WebSocket.prototype, STATES);
  window.WebSocket = Object.assign(WebSocket, STATES);
  const hear = ({ id, kind, data }) => void sockets.get(id)?.(kind, data);
  Object.defineProperty(window, Symbol.for("netweir.socket"), { value: hear });
}
