// Creates or changes a schedule, and shows when it would fire.

import { call, latest, settled } from "./api.js";
import { element, localise } from "./dom.js";
import { chosenSpider, inputsOf, onSubmit } from "./forms.js";
import { refresh } from "./live.js";

const form = document.getElementById("schedule");
const { kind, spider, cadence, cron, timezone, every, overlap, webhook } = form.elements;
const { id, timeout } = form.dataset;
const firings = document.getElementById("firings");
const saved = document.getElementById("saved");

function timing() {
  if (cadence.value === "every") return { every: Number(every.value) };
  return { cron: cron.value.trim(), timezone: timezone.value.trim() || undefined };
}

function showFirings({ next_runs: times, error }) {
  const row = (time) => element("li", {}, element("time", { datetime: time, "data-form": "full" }));
  const none = element("li", { class: error ? "bad" : "dim" }, error ?? "It is not due to fire.");
  firings.replaceChildren(...(times?.length ? times.map(row) : [none]));
  localise(firings);
}

const foresee = latest(() => call("POST", "/ui/firings", timing()), showFirings);

function showChosenFields() {
  for (const part of form.querySelectorAll("[data-for]")) {
    part.hidden = ![kind.value, cadence.value].includes(part.dataset.for);
    for (const field of part.querySelectorAll("input")) field.disabled = part.hidden;
  }
  if (spider.selectedOptions[0]?.hidden) spider.selectedIndex = [...spider.options].findIndex((one) => !one.hidden);
}

onSubmit(form, async () => {
  const work = kind.value === "crawl" ? inputsOf(form) : { timeout: Number(timeout) || undefined };
  const definition = {
    ...timing(),
    [kind.value]: { ...chosenSpider(spider), ...work },
    overlap: overlap.value,
    webhook: webhook.value.trim() || undefined,
  };
  if (!id) return location.assign(`/ui/schedules/${(await call("POST", "/schedules", definition)).id}`);
  showFirings(await call("PUT", `/schedules/${id}`, definition));
  firings.toggleAttribute("data-live", true);
  saved.textContent = "Saved";
  await refresh();
});

form.addEventListener("input", () => {
  saved.textContent = "";
  showChosenFields();
});
const foreseeSoon = settled(foresee);
for (const field of [cadence, cron, timezone, every]) {
  field.addEventListener("input", () => {
    // Until it is saved, the list is of what was typed.
    firings.removeAttribute("data-live");
    foreseeSoon();
  });
}

document.getElementById("zones").append(...Intl.supportedValuesOf("timeZone").map((zone) => new Option(zone)));
timezone.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
showChosenFields();
if (!id) foresee();
