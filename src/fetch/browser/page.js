// Runs in each document before its own scripts. `stored` is a login's web storage, as JSON.
(stored) => {
  const { setTimeout, MessageChannel, Function, Promise } = window;
  const { parse, stringify } = JSON;
  const draw = requestAnimationFrame;
  const now = performance.now.bind(performance);

  // These would use the network without asking.
  delete Navigator.prototype.serviceWorker;
  for (const name of ["RTCPeerConnection", "webkitRTCPeerConnection", "WebTransport"]) {
    delete window[name];
  }

  // The tab's history holds other pages of the crawl, which this one must not turn into.
  const { go } = History.prototype;
  const { navigation } = window;
  const travel = (steps) => {
    const entry = navigation.entries()[navigation.currentEntry?.index + Number(steps)];
    if (!steps || entry?.sameDocument) go.call(history, steps);
  };
  Object.assign(History.prototype, { go: travel, back: () => travel(-1), forward: () => travel(1) });
  if (window !== top) return;

  const STORES = ["localStorage", "sessionStorage"];
  const session = stored && parse(stored);
  for (const store of session?.origin === origin ? STORES : []) {
    for (const [key, value] of Object.entries(session[store])) {
      if (window[store].getItem(key) === null) window[store].setItem(key, value);
    }
  }

  // When each waiting callback is due. An animation asks for frames for ever, so few of them count.
  const timers = new Map();
  let frames = 20;
  let isRead = false;
  const watch = (set, clear, kind, repeats) => {
    const [start, stop] = [window[set], window[clear]];
    window[set] = (callback, ...rest) => {
      if (isRead) return 0;
      if (typeof callback !== "function") callback = ((code) => () => (0, eval)(code))(callback);
      const delay = kind === "timer" ? Math.max(Number(rest[0]) || 0, 0) : 0;
      const id = start(function (...given) {
        repeats && !isRead ? timers.set(kind + id, now() + delay) : timers.delete(kind + id);
        return isRead ? stop(id) : callback.apply(this, given);
      }, ...rest);
      if (kind === "timer" || frames-- > 0) timers.set(kind + id, now() + delay);
      return id;
    };
    window[clear] = (id) => (timers.delete(kind + id), stop(id));
  };
  watch("setTimeout", "clearTimeout", "timer");
  watch("setInterval", "clearInterval", "timer", true);
  watch("requestAnimationFrame", "cancelAnimationFrame", "frame");
  watch("requestIdleCallback", "cancelIdleCallback", "idle");

  // Observers of size and visibility are told only when a frame is drawn.
  let observes = false;
  for (const { prototype } of [IntersectionObserver, ResizeObserver]) {
    const { observe } = prototype;
    prototype.observe = function (...given) {
      observes = true;
      return observe.apply(this, given);
    };
  }
  const nextFrame = () => new Promise((done) => (draw(done), setTimeout(done, 250)));

  // The names of the cookies that scripts have set or deleted.
  const written = new Set();
  const cookie = Object.getOwnPropertyDescriptor(Document.prototype, "cookie");
  Object.defineProperty(Document.prototype, "cookie", {
    ...cookie,
    set(line) {
      written.add(String(line).split("=")[0].trim());
      cookie.set.call(this, line);
    },
  });

  const nextTask = () =>
    new Promise((done) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => (port1.close(), done());
      port2.postMessage(0);
    });

  // The source of a function, an expression, or statements that may `return`.
  const run = async (source) => {
    const Async = (async () => {}).constructor;
    let script;
    try {
      script = new Async(`return (${source.replace(/[;\s]+$/, "")}\n)`);
    } catch {
      script = new Async(source);
    }
    const value = await script();
    return stringify(value instanceof Function ? await value() : value);
  };

  const fire = (element, ...types) =>
    types.forEach((type) => {
      const Kind = /^(mouse|pointer)/.test(type) ? PointerEvent : Event;
      element.dispatchEvent(new Kind(type, { bubbles: true, cancelable: true, composed: true }));
    });

  const click = (element) => {
    fire(element, "pointerdown", "mousedown", "pointerup", "mouseup");
    element.click ? element.click() : fire(element, "click");
  };

  // Frameworks watch a field's own `value`, and notice only a change that goes past it.
  const set = (field, value) => {
    field.focus();
    const own = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(field), "value");
    own ? own.set.call(field, value) : (field.textContent = value);
    fire(field, "input", "keyup", "change");
  };

  const scroll = async (element, percent) => {
    const isPage = element === document.body || element === document.documentElement;
    const box = isPage ? document.scrollingElement : element;
    if (!isPage) element.scrollIntoView({ block: "nearest", behavior: "instant" });
    box.scrollTo({ top: ((box.scrollHeight - box.clientHeight) * percent) / 100, behavior: "instant" });
    await nextFrame();
  };

  const shown = (root, css) =>
    [...root.querySelectorAll(css)].filter((it) => it.checkVisibility({ visibilityProperty: true }));
  const NAME = "input:is([type=text i], [type=email i], [type=tel i], :not([type]))";
  const PASSWORD = "input[type=password i]";

  // A `document.write` after the end opens the document again, and nothing else would close it.
  let wasParsed = false;
  addEventListener("DOMContentLoaded", () => (wasParsed = true));
  const state = () => {
    if (wasParsed && document.readyState === "loading") document.close();
    return document.readyState;
  };

  let early;
  const helper = {
    run,
    start: (source) => void (early = run(source)).catch(() => {}),
    early: () => early,
    place: () => location.href,
    has: (css) => state() !== "loading" && document.querySelector(css) !== null,

    // The milliseconds until the next timer, once the page has loaded and done what it had queued.
    async due(isLate) {
      while (isLate ? state() === "loading" : state() !== "complete") {
        if (!isLate) return "loading";
        await new Promise((done) => setTimeout(done, 20));
      }
      if (observes) await nextFrame();
      for (let turn = 0; turn < 3; turn++) await nextTask();
      const first = [...timers.values()].reduce((a, b) => Math.min(a, b), Infinity);
      return timers.size ? Math.max(Math.ceil(first - now()), 0) : null;
    },

    async act({ type, selector, value, percent, each }) {
      frames = 20;
      if (type === "script") return void (await run(value));
      const found = [...document.querySelectorAll(selector ?? "html")];
      if (!each && !found.length) throw `nothing matches ${stringify(selector)}, to ${type} it`;
      for (const element of each ? found : found.slice(0, 1)) {
        if (type === "click") click(element);
        if (type === "set") set(element, value ?? "");
        if (type === "scroll") await scroll(element, percent ?? 100);
      }
      await nextTask();
    },

    // Says what it has filled in and sent.
    async logIn(expected, username, password) {
      if (origin !== expected) return "nothing";
      const all = shown(document, PASSWORD);
      const secret = all.find((it) => !it.form || shown(it.form, PASSWORD).length === 1) ?? all[0];
      const isForNames = (it) => /user|login|mail|account|ident/i.test(it.name + it.id + it.type + it.autocomplete);
      let scope = secret?.form ?? secret ?? document;
      while (!secret?.form && scope.parentElement && !shown(scope, NAME).length) scope = scope.parentElement;
      const names = shown(scope, NAME);
      const name = names.find(isForNames) ?? (secret && names.at(-1));
      if (!secret && !name) return "nothing";
      if (name) set(name, username);
      if (secret) set(secret, password);
      await nextTask();
      const field = secret ?? name;
      const BUTTON = "button, input:is([type=submit i], [type=image i], [type=button i]), [role=button]";
      for (scope = field.form ?? field; scope.parentElement && !field.form; scope = scope.parentElement) {
        if (shown(scope, BUTTON).length) break;
      }
      const buttons = shown(scope, BUTTON);
      const button =
        buttons.find((it) => it.form && it.type === "submit") ??
        buttons.find((it) => /log|sign|next|continue/i.test(it.textContent + it.value + it.id)) ??
        buttons.at(-1);
      if (button) click(button);
      else if (field.form) field.form.requestSubmit();
      else field.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", keyCode: 13, bubbles: true }));
      await nextTask();
      return secret ? "password" : "name";
    },

    // After this the page's timers are dead, so that it costs nothing until the tab is used again.
    read(most, isLogin) {
      isRead = true;
      let storage;
      if (isLogin) {
        const asking = shown(document, PASSWORD);
        document.querySelectorAll(PASSWORD).forEach((it) => asking.includes(it) || it.remove());
        const stores = STORES.map((store) => [store, { ...window[store] }]);
        storage = stringify({ origin, ...Object.fromEntries(stores) });
      }
      const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
      const html = doctype + (document.documentElement?.outerHTML ?? "");
      const fitting = html.length > most ? null : html.toWellFormed();
      return { url: location.href, html: fitting, storage, written: [...written] };
    },
  };
  Object.defineProperty(window, Symbol.for("netweir"), { value: Object.freeze(helper) });
}
