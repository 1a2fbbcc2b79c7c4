// Keeps each `data-live` element as the service now has it, by asking for the view's URL again.

import { localise, morph, parse, say } from "./dom.js";

// In milliseconds: while a job in view runs, and otherwise.
const BUSY = 1000;
const IDLE = 3000;
const PATIENCE = 10000;

const banner = document.getElementById("offline");
let timer;
let turn = 0;

function show(fresh) {
  localise(fresh);
  document.title = fresh.title;
  for (const region of document.querySelectorAll("[data-live]")) {
    const twin = fresh.getElementById(region.id);
    const atEnd = "tail" in region.dataset && region.scrollHeight - region.scrollTop - region.clientHeight < 24;
    if (twin) morph(region, twin);
    if (atEnd) region.scrollTop = region.scrollHeight;
  }
}

/** Brings the view up to date now. */
export async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  if (document.hidden) return;
  let trouble, fresh, response;
  try {
    response = await fetch(location.href, { headers: { accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE) });
    fresh = parse(await response.text());
    if (!response.ok) trouble = `This view is out of date: ${fresh.getElementById("problem").textContent}`;
  } catch {
    trouble = "The connection to the service is lost. Trying again…";
  }
  if (mine !== turn) return;
  // Only the end of the session redirects a view.
  if (response?.redirected) return location.reload();
  say(banner, trouble);
  document.body.classList.toggle("stale", Boolean(trouble));
  if (!trouble) show(fresh);
  wait(!response);
}

function wait(isLost) {
  timer = setTimeout(refresh, isLost || document.querySelector(".state.running, h1 .state.pending") ? BUSY : IDLE);
}

localise(document);
for (const tail of document.querySelectorAll("[data-tail]")) tail.scrollTop = tail.scrollHeight;
document.addEventListener("visibilitychange", refresh);
wait(false);
