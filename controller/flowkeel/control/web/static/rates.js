// Turns the nodes' counters into rates, and draws them.

import { html, svg } from "./dom.js";

const WINDOW_MS = 60_000;
const LEAST_STEP_MS = 500;
const LONGEST_STEP_MS = 12_000;
const [WIDTH, HEIGHT] = [900, 100];
// What a side is sent has passed the whole chain.
const DIRECTIONS = { outside: "outbound", inside: "inbound" };

export class Rates {
  points = [];
  #last = new Map();
  #lastTime = -Infinity;

  // Each router counts from its own start and by its own clock, so only its own readings are compared.
  // If one is missing the rate is unknown: a sum without it would show an outage that there never was.
  add({ sides, problems }, time) {
    if (time - this.#lastTime < LEAST_STEP_MS) return;
    const readings = new Map(sides.map((side) => [`${side.node} ${side.side}`, side]));
    const pairs = [...readings].map(([key, now]) => [this.#last.get(key), now]);
    const known =
      sides.length > 0 && !problems.length && readings.size === this.#last.size &&
      time - this.#lastTime < LONGEST_STEP_MS &&
      pairs.every(([before, now]) => before && now.time > before.time && now.sent_packets >= before.sent_packets);
    if (known) {
      const point = { time, since: this.#lastTime, outbound: { bits: 0, packets: 0 }, inbound: { bits: 0, packets: 0 } };
      for (const [before, now] of pairs) {
        const [rate, seconds] = [point[DIRECTIONS[now.side]], now.time - before.time];
        rate.bits += (8 * (now.sent_bytes - before.sent_bytes)) / seconds;
        rate.packets += (now.sent_packets - before.sent_packets) / seconds;
      }
      this.points.push(point);
    }
    this.points = this.points.filter((each) => time - each.time <= WINDOW_MS);
    [this.#last, this.#lastTime] = [readings, time];
  }

  get latest() {
    return this.points.find((point) => point.time === this.#lastTime);
  }
}

function scaled(value, unit) {
  const power = Math.min(3, Math.max(0, Math.floor(Math.log10(value / 0.9995) / 3)));
  return `${Number((value / 1000 ** power).toPrecision(3))} ${["", "k", "M", "G"][power]}${unit}`;
}

export function ratesView({ rates: { points, latest }, history }) {
  const now = Date.now();
  const directions = Object.values(DIRECTIONS);
  const top = Math.max(1000, ...points.flatMap((point) => directions.map((way) => point[way].bits)));
  const x = (time) => (WIDTH * (1 - (now - time) / WINDOW_MS)).toFixed(1);
  const y = (bits) => (HEIGHT - 2 - ((HEIGHT - 8) * bits) / top).toFixed(1);
  const trace = (way) =>
    points.map((point, index) => {
      const joined = point.since === points[index - 1]?.time;
      return `${joined ? "L" : "M"}${x(point.time)} ${y(point[way].bits)}`;
    });
  const figure = (way) =>
    latest ? `${scaled(latest[way].bits, "bit/s")}, ${scaled(latest[way].packets, "pps")}` : "unknown";
  const marks = history.filter(
    (entry) => ["evicted", "moved"].includes(entry.kind) && now - Date.parse(entry.time) < WINDOW_MS,
  );
  return [
    html("div", { class: "heading" }, html("h2", {}, "Rates"),
      directions.map((way) => html("span", { class: `legend ${way}` }, `${way} `, html("b", {}, figure(way))))),
    html("div", { class: "axis" }, scaled(top, "bit/s")),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      directions.map((way) => svg("path", { class: way, d: trace(way).join("") })),
      marks.map((entry) =>
        svg("path", { class: entry.kind, d: `M${x(Date.parse(entry.time))} 0V${HEIGHT}` },
          svg("title", {}, entry.message)))),
    html("div", { class: "axis" }, html("span", {}, "a minute ago"), html("span", {}, "now")),
  ];
}
