// Starts a job, and runs the checks.

import { call } from "./api.js";
import { element, parse } from "./dom.js";
import { attempt, inputsOf, onSubmit, spiderOf } from "./forms.js";

const form = document.getElementById("start");
if (form) {
  onSubmit(form, async () => {
    const job = await call("POST", "/crawl", { ...spiderOf(form), ...inputsOf(form) });
    location.assign(`/ui/jobs/${job.id}`);
  });
}

const button = document.querySelector("[data-check]");
const report = document.getElementById("report");
button.addEventListener("click", () =>
  attempt(button, document.getElementById("refusal"), async () => {
    report.replaceChildren(element("p", { class: "empty" }, "Checking…"));
    report.hidden = false;
    try {
      report.replaceChildren(...parse(await call("POST", "/ui/check", spiderOf(button))).body.childNodes);
    } catch (error) {
      report.hidden = true;
      throw error;
    }
  }),
);
