// The editor's form for the spider itself: its options, its file, saving and running it.

import { Refusal, call, latest } from "./api.js";
import { say } from "./dom.js";
import { attempt, lines, onSubmit, typedUrl } from "./forms.js";

const LISTS = ["start_urls", "follow_patterns", "exclude_patterns"];
const FETCHING = ["browser", "logs_in", "login_url", "username", "success", "login_browser"];

const byId = (id) => document.getElementById(id);

export class SpiderForm {
  #fields;
  #ask;
  #alert;
  /** The `project`, `name` and `version` of the file that was last opened or saved. */
  #file = null;
  /** The lists of the opened file, whose patterns may have spaces that typing would not keep. */
  #lists = {};
  #isSaved = true;
  #canLogIn = false;

  /** Called when pages would now be fetched in another way. */
  onFetchChange = () => {};

  /** Runs work after the edits that are under way. */
  inTurn = (work) => work();

  /** `ask` calls the service about the draft. */
  constructor(form, opened, ask) {
    [this.#fields, this.#ask, this.#alert] = [form.elements, ask, form.querySelector("[role=alert]")];
    if (opened) this.#fill(opened);
    this.#arrange();
    form.addEventListener("input", () => this.#unsaved());
    form.addEventListener("change", async ({ target }) => {
      this.#arrange();
      await this.review();
      if (FETCHING.includes(target.name) && (!this.#fields.logs_in.checked || this.#canLogIn)) this.onFetchChange();
    });
    onSubmit(form, () => this.inTurn(() => this.#save()));
    byId("run").addEventListener("click", () => attempt(byId("run"), this.#alert, () => this.#run()));
    addEventListener("beforeunload", (event) => this.#isSaved || event.preventDefault());
  }

  get project() {
    return this.#fields.project.value;
  }

  #fill({ draft, version }) {
    const fields = this.#fields;
    const { url = "", username = "", success = "", browser = false } = draft.login ?? {};
    for (const name of LISTS) fields[name].value = draft[name].join("\n");
    this.#lists = draft;
    const values = { ...draft, logs_in: Boolean(draft.login), login_url: url, username, success, login_browser: browser };
    for (const name of ["name", "links", "follows_nofollow", ...FETCHING]) {
      fields[name][fields[name].type === "checkbox" ? "checked" : "value"] = values[name] ?? "";
    }
    this.#file = { project: this.project, name: draft.name, version };
  }

  #arrange() {
    const { links, logs_in, project } = this.#fields;
    byId("patterns").hidden = links.value !== "patterns";
    byId("nofollow").hidden = links.value === "none";
    byId("account").hidden = !logs_in.checked;
    say(this.#alert, project.selectedOptions[0]?.dataset.refusal);
  }

  /** The draft, but for its samples. */
  options() {
    const fields = this.#fields;
    const list = (name) => (fields[name].value === this.#lists[name]?.join("\n") ? this.#lists[name] : lines(fields[name]));
    const login = fields.logs_in.checked && fields.login_url.value.trim() && {
      url: typedUrl(fields.login_url),
      username: fields.username.value.trim(),
      success: fields.success.value.trim() || null,
      browser: fields.login_browser.checked,
    };
    return {
      name: fields.name.value.trim(),
      start_urls: lines(fields.start_urls).map((value) => typedUrl({ value })),
      links: fields.links.value,
      follow_patterns: list("follow_patterns"),
      exclude_patterns: list("exclude_patterns"),
      follows_nofollow: fields.follows_nofollow.checked,
      browser: fields.browser.checked,
      login: login || null,
    };
  }

  suggestName(url) {
    const host = new URL(url).hostname.replace(/^www\./, "");
    this.#fields.name.value ||= /[a-z]/.test(host) ? host.replace(/\W+/g, "_").slice(0, 48) : "samples";
  }

  #unsaved() {
    this.#isSaved = false;
    say(byId("saved"), null);
    byId("run").hidden = true;
  }

  /** The samples are no longer the same. */
  changed() {
    this.#unsaved();
    this.review();
  }

  review = latest(
    async () => (this.project ? this.#ask("review", null) : {}),
    ({ source, error, password }) => {
      byId("source").textContent = source ?? error ?? "";
      const [variable, isSet] = password ?? [];
      this.#canLogIn = isSet && Boolean(this.#fields.username.value.trim());
      const state = isSet ? "which is set." : "which is not set. Set it, and start the service again.";
      const general = "The password is read from an environment variable, named after the login page’s host.";
      byId("password").textContent = variable ? `The password is read from the variable ${variable}, ${state}` : general;
      byId("password").className = `notice ${variable ? (isSet ? "good" : "warn") : "dim"}`;
    },
  );

  async #save() {
    const { name, login } = this.options();
    if (this.#fields.logs_in.checked && !login) throw new Refusal("Give the login page, or turn the login off.");
    const { project } = this;
    const isSame = this.#file?.project === project && this.#file.name === name;
    const { file, version, error } = await this.#ask("save", { replaces: isSame ? this.#file.version : null });
    this.#file = { project, name, version };
    this.#isSaved = true;
    byId("lost")?.remove();
    history.replaceState(null, "", `?${new URLSearchParams({ project, spider: name })}`);
    if (error) throw new Refusal(`${file} is saved, but is not served: ${error}`);
    say(byId("saved"), `Saved as ${file}, and ready to run.`);
    byId("run").hidden = false;
    byId("run").focus();
  }

  async #run() {
    const job = await call("POST", "/crawl", { project: this.#file.project, spider: this.#file.name });
    location.assign(`/ui/jobs/${job.id}`);
  }
}
