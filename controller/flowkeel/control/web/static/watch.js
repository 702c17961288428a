// Keeps what is known of one chain up to date: its file, its counters and its history.

import { chainPath } from "./api.js";
import { Rates } from "./rates.js";

const KEPT_ENTRIES = 200;
const RETRY_MS = 1000;

export class Watch {
  spec = null;
  traffic = null;
  rates = new Rates();
  history = [];
  #etag = null;
  #following = null;

  constructor(api, name, onHistory) {
    Object.assign(this, { api, name, onHistory });
  }

  async refresh(chain) {
    if (!this.#following) this.#follow((this.#following = new AbortController()).signal);
    if (this.#etag !== chain.etag) {
      this.spec = (await this.api.get(`${chainPath(this.name)}/revisions/${chain.revision}`)).spec;
      this.#etag = chain.etag;
    }
    this.traffic = await this.api.get(`${chainPath(this.name)}/traffic`);
    this.rates.add(this.traffic, Date.now());
  }

  // Until the next refresh. A browser has only six connections to the controller, for all its tabs.
  rest() {
    this.#following?.abort();
    this.#following = null;
  }

  async #follow(signal) {
    while (!signal.aborted) {
      try {
        const query = new URLSearchParams({ chain: this.name, limit: KEPT_ENTRIES });
        const { history } = await this.api.get(`history?${query}`);
        if (signal.aborted) return;
        this.#keep(history);
        for await (const entries of this.api.events(this.name, history.at(-1)?.id ?? 0, signal)) {
          this.#keep([...this.history, ...entries]);
        }
      } catch {
        // The next refresh reports a controller that is away.
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  #keep(entries) {
    this.history = entries.slice(-KEPT_ENTRIES);
    this.onHistory();
  }
}
