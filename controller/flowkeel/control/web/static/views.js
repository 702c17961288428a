// What the page shows, from what the API said.

import { html } from "./dom.js";

const MOST_LISTED = 100;
const TONES = {
  evicted: "bad", state_lost: "bad", diverged: "bad", quarantined: "bad",
  dropped: "warn", abandoned: "warn", paused: "warn", drained: "warn",
  promoted: "good", moved: "good", applied: "good",
};

function condition(chain) {
  if (!chain.forwarding) return ["bad", "not forwarding"];
  if (chain.protected) return chain.paused ? ["warn", "protected, but paused"] : ["good", "protected"];
  return chain.problems.length ? ["warn", "not protected"] : ["plain", "protection off"];
}

const badge = (tone, text) => html("span", { class: `badge ${tone}` }, text);

// Those in trouble come first, so that a long list cannot hide them.
export function chainList(chains, chosen, filter) {
  const rank = (chain) => ({ bad: 0, warn: 1 })[condition(chain)[0]] ?? 2;
  const matching = chains.filter((chain) => chain.name.toLowerCase().includes(filter.toLowerCase()));
  if (matching.length > MOST_LISTED) matching.sort((a, b) => rank(a) - rank(b));
  return [
    matching.slice(0, MOST_LISTED).map((chain) =>
      html("li", {},
        html("a", { href: `#${new URLSearchParams({ chain: chain.name })}`, "aria-current": chain === chosen && "page" },
          chain.name),
        badge(...condition(chain)))),
    matching.length > MOST_LISTED && html("li", { class: "faint" }, `and ${matching.length - MOST_LISTED} more`),
  ];
}

export function nodeList(nodes) {
  const state = (node) => {
    if (!node.connected) return ["bad", "out of touch"];
    if (node.drained) return ["warn", node.roles ? "draining" : "drained"];
    return node.roles ? ["good", `${node.roles} role${node.roles > 1 ? "s" : ""}`] : ["plain", "no role"];
  };
  const order = new Intl.Collator("en", { numeric: true });
  return nodes.sort((a, b) => order.compare(a.name, b.name)).map((node) =>
    html("li", { "data-node": node.name }, html("span", {}, node.name), badge(...state(node)),
      node.problems.map((problem) => html("small", {}, problem))));
}

export function chainView(chain, { spec, traffic }, mayChange) {
  const facts = [
    chain.failures ? `mode ${chain.mode}, for ${chain.failures} failure${chain.failures > 1 ? "s" : ""}` : null,
    `revision ${chain.revision}`,
    `epoch ${chain.epoch}`,
    `spares: ${chain.spares.join(", ") || "none"}`,
  ];
  const notes = [
    ...chain.problems.map((text) => ["bad", text]),
    ...chain.warnings.map((text) => ["warn", text]),
    ...(traffic?.problems ?? []).map((text) => ["warn", `counters are missing: ${text}`]),
    ...(chain.move ? [["plain", `${chain.move.function} moves from ${chain.move.source} to ${chain.move.target}`]] : []),
  ];
  const column = (placed) =>
    functionView(chain, placed, spec?.functions.find((each) => each.name === placed.name), traffic, mayChange);
  return [
    html("div", { class: "heading" }, html("h2", {}, chain.name), badge(...condition(chain)),
      html("span", { class: "facts" }, facts.filter(Boolean).join(" · "))),
    html("ol", { class: chain.forwarding ? "graph" : "graph stopped" },
      sideView("inside", spec?.inside), chain.functions.map(column), sideView("outside", spec?.outside)),
    html("ul", { class: "notes" }, notes.map(([tone, text]) => html("li", { class: tone }, text))),
  ];
}

function sideView(name, side) {
  const lines = side ? [side.interface + (side.vlan ? `.${side.vlan}` : ""), ...side.address] : [];
  return html("li", {},
    html("div", { class: "box side" }, html("h3", {}, name), lines.map((line) => html("small", {}, line))));
}

function functionView(chain, placed, declared, traffic, mayChange) {
  const entries = traffic && Object.hasOwn(traffic.entries, placed.name) ? traffic.entries[placed.name] : null;
  const lag = placed.lag_ms === null ? "lag unknown" : `lag ${Math.round(placed.lag_ms)} ms`;
  const copy = (kind, node, text) => html("div", { class: `box ${kind}` }, html("b", {}, node), html("small", {}, text));
  return html("li", { "data-function": placed.name },
    html("div", { class: "box function" },
      html("h3", {}, placed.name),
      html("small", { class: "type" }, declared?.type ?? declared?.click ?? ""),
      html("div", {}, "on ", html("b", { class: "active" }, placed.active)),
      html("small", { class: "entries" }, entries === null ? "" : `${entries.toLocaleString("en")} entries`),
      html("button", {
        "data-move": placed.name,
        "aria-label": `Switch over ${placed.name}`,
        disabled: !mayChange,
        title: !mayChange && "This needs the admin token",
      }, "Switch over"),
      placed.state_lost && badge("bad", "state lost")),
    placed.replicas.map((node) => copy("replica", node, `${chain.logger ? "logger" : "replica"}, ${lag}`)),
    placed.learners.map((node) => copy("learner", node, "copying")));
}

// Newest first. A failover is one epoch, so a rule is drawn only between two epochs.
export function timelineView({ history }) {
  const rows = history.map((entry, index) =>
    html("tr", { "data-kind": entry.kind, class: history[index + 1]?.epoch === entry.epoch && "same-epoch" },
      html("td", {}, entry.time.replace("T", " ").replace("Z", "")),
      html("td", {}, entry.epoch),
      html("td", {}, badge(TONES[entry.kind] ?? "plain", entry.kind.replaceAll("_", " "))),
      html("td", {}, entry.message)));
  const titles = ["Time (UTC)", "Epoch", "Event", "What happened"];
  return [
    html("h2", {}, "Timeline"),
    html("div", { class: "scroll", tabindex: 0 },
      html("table", {},
        html("thead", {}, html("tr", {}, titles.map((title) => html("th", {}, title)))),
        html("tbody", {}, rows.reverse()))),
  ];
}
