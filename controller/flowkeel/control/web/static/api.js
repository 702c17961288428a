// A client of /api/v1. Paths are relative, so that a proxy may serve the page under a prefix.

const PATIENCE_MS = 10_000;

export class Refusal extends Error {
  constructor({ code, message, problems = [] }) {
    super([message, ...problems.map((problem) => problem.message)].join(": "));
    this.code = code;
  }
}

export const chainPath = (name) => `chains/${encodeURIComponent(name)}`;

export class Api {
  #token;

  constructor(token) {
    this.#token = token;
  }

  async get(path) {
    return (await this.#send(path)).json();
  }

  // Begins a long operation, tells `progress` each step, and returns its result.
  async operate(path, body, progress) {
    const headers = { "Content-Type": "application/json", Prefer: "respond-async" };
    let operation = await (await this.#send(path, { method: "POST", body: JSON.stringify(body), headers })).json();
    while (operation.state === "running") {
      if (operation.steps.length) progress(operation.steps.at(-1).message);
      operation = await this.get(`operations/${operation.id}?wait=0.25`);
    }
    if (operation.error) throw new Refusal(operation.error);
    return operation.result;
  }

  // Yields batches of history entries. EventSource cannot send a token.
  async *events(chain, after, signal) {
    const silence = new AbortController();
    const listen = () => setTimeout(() => silence.abort(), PATIENCE_MS);
    let timer = listen();
    try {
      const query = new URLSearchParams({ chain, after });
      const reply = await this.#send(`events?${query}`, { signal: AbortSignal.any([signal, silence.signal]) });
      const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
        clearTimeout(timer);
        timer = listen();
        const lines = (rest + piece.value).split("\n");
        rest = lines.pop();
        const data = lines.filter((line) => line.startsWith("data: "));
        if (data.length) yield data.map((line) => JSON.parse(line.slice("data: ".length)));
      }
    } finally {
      clearTimeout(timer);
    }
  }

  async #send(path, { headers, signal = AbortSignal.timeout(PATIENCE_MS), ...options } = {}) {
    const silent = new Refusal({ code: "unavailable", message: "the controller does not answer" });
    headers = { ...headers, Authorization: `Bearer ${this.#token}` };
    const reply = await fetch(`api/v1/${path}`, { ...options, headers, signal }).catch(() => null);
    if (reply?.ok) return reply;
    const body = await reply?.json().catch(() => null);
    throw body?.error ? new Refusal(body.error) : silent;
  }
}
