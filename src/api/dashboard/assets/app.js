// What every view has: live regions, buttons that call the API, and filters that change the URL.

import { call, settled } from "./api.js";
import { attempt } from "./forms.js";
import { refresh } from "./live.js";

// `data-call="METHOD PATH"`. With `data-then`, goes to that path, with `{field}` taken from the reply.
document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-call]");
  if (!button) return;
  const { call: request, then, confirm: question } = button.dataset;
  if (question && !confirm(question)) return;
  attempt(button, document.getElementById("refusal"), async () => {
    const reply = await call(...request.split(" "));
    if (then) return location.assign(then.replace(/\{(\w+)\}/, (_, field) => reply[field]));
    const hadFocus = document.activeElement === button;
    const row = button.parentElement;
    await refresh();
    // Pause gives way to Resume, and the keyboard must not lose its place.
    if (hadFocus && !button.isConnected) row?.querySelector("button")?.focus();
  });
});

for (const form of document.querySelectorAll("[data-filter]")) {
  const apply = () => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
    refresh();
  };
  form.addEventListener("input", settled(apply));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    apply();
  });
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});
