/** What to change, where each GPU-second went, the distance from the limit, and the room left. */
import { Chart, linearScale } from "../base/chart.js";
import { box, cells, element, heading, table } from "../base/dom.js";
import { duration, isKnown, number, percent, words } from "../base/format.js";
import { partsBar, partsLegend } from "../base/parts.js";
import { fillWithAnswer } from "./tabs.js";

/** @typedef {import("../data/detail_answers.js").Tuning} Tuning */
/** @typedef {import("../data/detail_answers.js").RoomPoint} RoomPoint */

/** @type {Record<string, string>} */
const PART_COLOURS = {
  floor: "matmul",
  above_floor: "normalization",
  kernels: "matmul",
  padding: "attention",
  communication: "communication",
  host: "sampling",
  redone: "moe",
  queued: "memory",
  no_work: "idle",
};

/** @type {Record<string, string>} */
const LIMITS = {
  compute: "the GPU's time",
  host: "the host's loop",
  kv_cache: "the KV cache",
  batch_limit: "the batch limit",
  api_server: "the API server's CPU",
};

/** @param {import("../data/detail_answers.js").Advice} advice */
function adviceCard({ summary, change, evidence, expected_gain, cost, changes_answers }) {
  return box(
    "div.advice",
    box("p", box("strong", summary)),
    box("p", box("code", change)),
    box("p.gain", expected_gain.text),
    changes_answers && box("p.warning", "This changes the model's answers."),
    box("p.faint", `${evidence} Cost: ${cost}`),
  );
}

/** @param {Tuning} tuning */
function adviceOf({ advice, nothing_worth_changing }) {
  if (nothing_worth_changing) {
    return [box("p.advice.content", "No setting of the engine is worth changing.")];
  }
  if (advice.length === 0) return [box("p.absent", "No advice, as far as can be told.")];
  return [
    ...advice.map(adviceCard),
    box("p.caption", "Change one thing, serve the same traffic, and check it with:"),
    box("code.command", advice[0].check),
  ];
}

/** @param {Tuning} tuning */
function gpuSecondOf({ gpu_time: { parts, tokens_per_gpu_second: tokens } }) {
  const drawn = parts.map(({ part, meaning, share }) => (
    { name: meaning, colour: PART_COLOURS[part] ?? "other", size: share, figure: percent(share) }
  ));
  return parts.length === 0 ? [] : [
    heading(
      "Where each GPU-second went",
      isKnown(tokens) && `${number(tokens)} tokens a GPU-second`,
    ),
    partsBar(drawn),
    partsLegend(drawn),
  ];
}

/**
 * @param {string} name
 * @param {import("../data/detail_answers.js").Distance | undefined} distance
 * @param {string} selector
 */
function distanceRow(name, distance, selector) {
  const share = distance?.share_of_limit;
  return distance && isKnown(share) && box(
    selector,
    box("td", name),
    box("td", element("div.meter", { "--share": `${100 * share}%` })),
    cells(percent(share), distance.bound_by, duration(distance.floor_ns)),
    cells(duration(distance.gpu_ns)),
  );
}

/** @param {Tuning} tuning */
function distanceOf({ efficiency, limits }) {
  const rows = Object.entries(efficiency).flatMap(([phase, distance]) => [
    distanceRow(phase, distance, "tr.distance"),
    distanceRow("matmul", distance.matmul, "tr.distance.inner"),
    distanceRow("attention", distance.attention, "tr.distance.inner"),
  ]).filter(Boolean);
  return rows.length === 0 ? [] : [
    heading("Distance from the limit", limits?.gpu),
    table(["a step of", box("th.wide"), "of limit", "bound by", "floor", "GPU"], rows),
  ];
}

/** @param {RoomPoint} point */
function trafficOf({ factor, requests_per_second: rate }) {
  return `${number(factor)} × this traffic${isKnown(rate) ? ` (${number(rate)} requests/s)` : ""}`;
}

/** @param {import("../data/detail_answers.js").Room} room */
function curveOf({ curve, now, most, token_latency_limit_ns: limit }) {
  const at = (/** @type {RoomPoint} */ point) => (
    { x: point.factor, y: point.token_latency_ns ?? limit }
  );
  const x = linearScale([now.factor, most.factor], (factor) => `${number(factor)}×`);
  const y = linearScale([limit, ...[now, ...curve].map((point) => at(point).y)], duration);
  const chart = new Chart("Mean ITL against traffic", x, y);
  const measured = curve.filter(({ extrapolated }) => !extrapolated);
  const describe = (/** @type {RoomPoint} */ point) =>
    `${trafficOf(point)}: ITL ${duration(point.token_latency_ns)}, batch ${number(point.batch)}`;
  chart.line("limit", x.ticks.map((factor) => ({ x: factor, y: limit })));
  chart.label("limit", { x: x.ticks[1] / 50, y: limit }, `ITL limit ${duration(limit)}`);
  chart.line("curve", measured.map(at));
  chart.line("curve.extrapolated", curve.slice(Math.max(measured.length - 1, 0)).map(at));
  chart.dot("most", at(most), 4, describe(most));
  chart.dot("now", at(now), 4, describe(now));
  chart.label("middle.strong", at(now), "now");
  return chart.node;
}

/** @param {Tuning} tuning */
function roomOf({ room }) {
  if (!room) return [];
  const { most, runs_out_first: limit } = room;
  const dashed = room.curve.some(({ extrapolated }) => extrapolated)
    ? " The dashed part is extrapolated: its batches are larger than any that ran."
    : "";
  return [
    heading("Room for more"),
    box(
      "p.room",
      box("strong", `${most.factor < 1 ? "Only" : "Up to"} ${trafficOf(most)}`),
      `${most.extrapolated ? ", extrapolated" : ""}, limited by ${LIMITS[limit] ?? words(limit)}.`,
    ),
    curveOf(room),
    box("p.caption", `Mean ITL against traffic.${dashed}`),
  ];
}

/** @param {import("../data/view.js").View} view */
export function showTuning(view) {
  fillWithAnswer("tab-tuning", view.details.tuning, view, (tuning) => [
    heading("What to change"),
    ...adviceOf(tuning),
    ...gpuSecondOf(tuning),
    ...distanceOf(tuning),
    ...roomOf(tuning),
    tuning.missing.length > 0 && heading("Not known"),
    box("ul.faint", tuning.missing.map((text) => box("li", text))),
  ]);
}
