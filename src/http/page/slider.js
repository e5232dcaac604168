// The slider for a CPU limit. Each stop comes from the server with its answer.

import { adjust, parameter } from "./address.js";
import { html, svg } from "./dom.js";
import { cores } from "./format.js";
import { quiet } from "./parts.js";

/** @import { Lane, Replica, Stop } from "./types" */

/** The limit that the address tries on this container. @param {Lane} lane */
export function triedLimit(lane) {
  const limit = Number(parameter("limit"));
  const isTried = parameter("container") === lane.name && limit > 0 && limit < Infinity;
  return isTried && limit !== lane.limits.cpu_cores
    ? (nearestStop(lane.slider?.stops ?? [], limit)?.limit_cores ?? null)
    : null;
}

/** @param {Stop[]} stops @param {number} limit */
function nearestStop(stops, limit) {
  return stops.toSorted((a, b) => Math.abs(a.limit_cores - limit) - Math.abs(b.limit_cores - limit))[0];
}

/** @param {Lane} lane @param {Stop[]} stops @param {string} note */
function slider(lane, stops, note) {
  const limit = triedLimit(lane) ?? stops.find((stop) => stop.is_present)?.limit_cores;
  const chosen = limit === undefined ? undefined : nearestStop(stops, limit);
  const told = chosen?.sentence ?? "It has no CPU limit. Move the slider to try one.";
  /** @param {Stop | undefined} stop */
  const choose = (stop) => stop && adjust({ container: lane.name, limit: `${stop.limit_cores}` });
  const bars = stops.map((stop, index) => {
    const height = Math.max(stop.delayed_share * 100, 4);
    const style = stop.is_present ? "limit" : stop === chosen ? "tried" : "stall";
    return svg(`rect.${style}`, { x: index + 0.15, width: 0.7, y: 100 - height, height });
  });
  const marked = stops.filter((stop) => stop.is_present || stop.is_advised);
  const input = html("input", {
    type: "range",
    max: stops.length - 1,
    value: chosen ? stops.indexOf(chosen) : stops.length - 1,
    "aria-label": `CPU limit of ${lane.name}`,
    "aria-valuetext": told,
    oninput: (event) => choose(stops[/** @type {HTMLInputElement} */ (event.target).valueAsNumber]),
  });
  const jumps = marked.map((stop) =>
    html(
      "button",
      { onclick: () => choose(stop), "aria-pressed": `${stop === chosen}` },
      `${stop.is_present ? "Today" : "Advised"} ${cores(stop.limit_cores)}`,
    ),
  );
  return html(
    "div.slider",
    {},
    html(
      "div.track",
      {},
      svg(
        "svg",
        { viewBox: `0.5 0 ${stops.length - 1} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
        bars,
      ),
      input,
    ),
    html("div", {}, html("output", {}, told), quiet(note)),
    jumps.length > 0 && html("div.choices", {}, jumps),
  );
}

/** One is unfolded where a limit is advised or tried. @param {Replica} replica */
export function limitSliders(replica) {
  return replica.lanes.map((lane) => {
    if (!lane.slider) return null;
    const { stops, note } = lane.slider;
    if (stops.length === 0) return html("p.what-if.quiet", { "data-key": lane.name }, `${lane.name}: ${note}`);
    const title = `Try another CPU limit for ${lane.name}`;
    const body = slider(lane, stops, note);
    const isOpen = stops.some((stop) => stop.is_advised);
    if (isOpen) return html("div.what-if.card", { "data-key": lane.name }, html("h3", {}, title), body);
    return html(
      "details.what-if.card",
      { "data-key": lane.name, open: triedLimit(lane) !== null },
      html("summary", {}, title),
      body,
    );
  });
}
