// Calls the service.

/** What the service or a form refused. `problem` is the whole document, if there was one. */
export class Refusal extends Error {
  constructor(message, problem = {}) {
    super(message);
    this.problem = problem;
  }
}

/** Reads JSON. An integer too long for JavaScript keeps its digits, for `JSON.stringify`. */
export function readJson(text) {
  return JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value,
  );
}

/** Gives the reply's JSON, or else its text. */
export async function call(method, path, body) {
  let response, text;
  try {
    response = await fetch(path, { method, body: body && JSON.stringify(body) });
    text = await response.text();
  } catch {
    throw new Refusal("The service did not answer.");
  }
  const reply = response.headers.get("content-type")?.includes("json") ? readJson(text) : text;
  if (response.ok) return reply;
  throw new Refusal(reply.detail ?? `The service answered ${response.status}.`, reply);
}

/** Wraps an async function so that only the result of its latest call is used. */
export function latest(work, use) {
  let turn = 0;
  return async (...args) => {
    const mine = ++turn;
    let result;
    try {
      result = await work(...args);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      result = { error: error.message };
    }
    if (mine === turn) use(result);
  };
}

/** Runs `work` once its calls have paused, as between two words. */
export function settled(work) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, 150);
  };
}
