// Signs in, asks the controller each second, and draws what it says.

import { Api } from "./api.js";
import { byId, html, show } from "./dom.js";
import { ratesView } from "./rates.js";
import { askSwitchover } from "./switchover.js";
import { chainList, chainView, nodeList, timelineView } from "./views.js";
import { Watch } from "./watch.js";

const PERIOD_MS = 1000;
const LONGEST_PERIOD_MS = 10_000;
const AFTER_EVENT_MS = 100;

const fragment = () => new URLSearchParams(location.hash.slice(1));
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function complain(text) {
  Object.assign(byId("trouble"), { textContent: text, hidden: !text });
  byId("board").classList.toggle("stale", Boolean(text));
}

class Session {
  #access = null;
  #status = null;
  #heard = null;
  #watch = null;
  #first = null;
  #nodes = new Map();
  #ended = false;
  wake = () => {};

  constructor(token) {
    this.api = new Api(token);
    this.#run();
  }

  end() {
    this.#ended = true;
    this.#watch?.rest();
  }

  move(name) {
    askSwitchover(this.api, this.#chosen, name, this.#status.nodes);
  }

  // If the chain on show goes, no other takes its place under the pointer.
  get #chosen() {
    const name = fragment().get("chain") ?? (this.#first ??= this.#status.chains[0]?.name);
    return this.#status.chains.find((chain) => chain.name === name);
  }

  async #run() {
    while (!this.#ended) {
      const woken = new Promise((resolve) => (this.wake = resolve));
      let cost = 0;
      try {
        if (document.hidden) this.#watch?.rest();
        else cost = await this.#refresh();
      } catch (error) {
        if (this.#ended) return;
        if (error.code === "unauthorized") return signOut("The controller refused that token.");
        const since = this.#heard ? ` This is how things stood at ${this.#heard.toLocaleTimeString()}.` : "";
        // A chain that has just been deleted is gone from the next status.
        if (error.code !== "not_found") complain(`No news: ${error.message}.${since}`);
      }
      // The status of a large fleet is asked for less often.
      await sleep(Math.min(LONGEST_PERIOD_MS - PERIOD_MS, Math.max(AFTER_EVENT_MS, 4 * cost)));
      await Promise.race([woken, sleep(PERIOD_MS - AFTER_EVENT_MS)]);
    }
  }

  // Returns the milliseconds that the status took.
  async #refresh() {
    this.#access ??= (await this.api.get("access")).access;
    const began = performance.now();
    this.#status = await this.api.get("status");
    const cost = performance.now() - began;
    if (this.#ended) return cost;
    this.#heard = new Date();
    // The controller forgets a dead node once it has no role, but whoever watches should still see it.
    for (const name of this.#nodes.keys()) this.#nodes.set(name, { name, connected: false, problems: [] });
    for (const node of this.#status.nodes) this.#nodes.set(node.name, node);
    complain("");
    this.draw();
    await this.#watch?.refresh(this.#chosen);
    this.draw();
    return cost;
  }

  draw() {
    if (this.#ended || !this.#status) return;
    const [chain, { chains }] = [this.#chosen, this.#status];
    if (this.#watch?.name !== chain?.name) {
      this.#watch?.rest();
      this.#watch = chain && new Watch(this.api, chain.name, () => (this.draw(), this.wake()));
    }
    byId("board").hidden = false;
    byId("access").textContent = this.#access === "admin" ? "admin" : "read-only";
    byId("filter").hidden = chains.length < 10 && !byId("filter").value;
    byId("rates").hidden = byId("timeline").hidden = !chain;
    show(byId("chains"), chainList(chains, chain, byId("filter").value));
    show(byId("nodes"), nodeList([...this.#nodes.values()]));
    if (chain) {
      show(byId("chain"), chainView(chain, this.#watch, this.#access === "admin"));
      show(byId("rates"), ratesView(this.#watch));
      show(byId("timeline"), timelineView(this.#watch));
    } else {
      const advice = chains.length ? "That chain does not run. Choose another." : "No chain runs. Deploy one with flowkeel apply.";
      show(byId("chain"), html("p", {}, advice));
    }
  }
}

let session = null;

function signIn(token) {
  // fetch would throw on anything else, as if the controller were away.
  if (!/^[ -~]+$/.test(token)) return signOut("A token is one line of ASCII characters.");
  session?.end();
  sessionStorage.setItem("token", token);
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = false;
  complain("");
  session = new Session(token);
}

function signOut(why = "") {
  session?.end();
  session = null;
  sessionStorage.removeItem("token");
  byId("switchover").close();
  for (const id of ["access", "chains", "nodes", "chain", "rates", "timeline"]) show(byId(id));
  byId("board").hidden = byId("sign-out").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
  complain(why);
}

// A link may bring a token in its fragment, which no server sees.
function followLink() {
  const given = fragment();
  const token = given.get("token");
  if (token !== null) {
    given.delete("token");
    history.replaceState(null, "", `#${given}`);
    signIn(token);
  }
  session?.draw();
  session?.wake();
  return token !== null;
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(byId("token").value.trim());
  byId("token").value = "";
});
byId("sign-out").addEventListener("click", () => signOut());
byId("filter").addEventListener("input", () => session.draw());
byId("chain").addEventListener("click", ({ target }) => target.dataset.move && session.move(target.dataset.move));
document.addEventListener("visibilitychange", () => session?.wake());
window.addEventListener("hashchange", followLink);

if (!followLink()) {
  const kept = sessionStorage.getItem("token");
  if (kept) signIn(kept);
  else signOut();
}
