// The dialog that moves a function.

import { chainPath } from "./api.js";
import { byId, html } from "./dom.js";

let latest = null;

export function askSwitchover(api, chain, name, nodes) {
  const [dialog, target, confirm] = ["switchover", "target", "confirm"].map(byId);
  const placed = chain.functions.find((each) => each.name === name);
  const turn = (latest = {});
  const say = (text, tone = "") => {
    if (turn === latest) Object.assign(byId("outcome"), { textContent: text, className: tone });
  };
  const copies = chain.logger ? [] : placed.replicas;
  const others = nodes
    .filter((node) => node.connected && !node.drained && node.chains.includes(chain.name))
    .map((node) => node.name)
    .filter((node) => ![placed.active, chain.logger, ...copies].includes(node));
  target.replaceChildren(
    html("option", { value: "" }, "the controller's choice"),
    ...copies.map((node) => html("option", { value: node }, `${node} (replica)`)),
    ...others.map((node) => html("option", { value: node }, `${node} (copied to first)`)),
  );
  byId("switchover-title").textContent = `Move ${name} of ${chain.name} off ${placed.active}`;
  byId("switchover-note").textContent = chain.master
    ? "Under rollback, all the chain's functions move together. No packet is lost."
    : "No packet is lost. Once begun, the move goes on even if you close this.";
  say("");
  confirm.disabled = false;
  dialog.querySelector("form").onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    say("asking the controller");
    try {
      const order = { function: name, to: target.value || null };
      const result = await api.operate(`${chainPath(chain.name)}/switchover`, order, say);
      say(`${name} now runs on ${result.chain.functions.find((each) => each.name === name).active}`, "good");
    } catch (error) {
      say(error.message, "bad");
      if (turn === latest) confirm.disabled = false;
    }
  };
  byId("dismiss").onclick = () => dialog.close();
  dialog.showModal();
}
