// Asking the server, and knowing how fresh its answers are.

import { parameter, queryOf } from "./address.js";
import { redraw } from "./dom.js";
import { MINUTE, SECOND } from "./format.js";

/** @import { Samples, Series, Span, View } from "./types" */

const REFRESH_MS = 5 * SECOND;
const FILLING_MS = 150;

export const feed = {
  route: "",
  /** @type {View | null} */
  view: null,
  /** Why the latest request failed. @type {string | null} */
  problem: null,
  /** When the request that is under way was sent. @type {number | null} */
  askedAt: null,
  /** When the data's own clock last moved. */
  movedAt: 0,
  isLocked: false,
  /** @type {string | null} */
  token: null,
};

let request = new AbortController();
let refreshTimer = 0;
let latestTime = "";

/** @param {string} route @param {AbortSignal} signal @returns {Promise<unknown>} */
async function get(route, signal) {
  const headers = new Headers(feed.token ? [["authorization", `Bearer ${feed.token}`]] : []);
  const response = await fetch(`ui/${route}`, {
    headers,
    signal: AbortSignal.any([signal, AbortSignal.timeout(MINUTE)]),
  }).catch(() => {
    throw new Error("the server does not answer; check that it, and any port-forward to it, still runs");
  });
  feed.isLocked = response.status === 401;
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? `the server answers with status ${response.status}`);
}

/** @param {unknown} error */
const messageOf = (error) => (error instanceof Error ? error.message : `${error}`);

/** Keeps `feed` up to date with this route. It asks while paused too, to know whether the server is there. @param {string} route */
export async function follow(route = feed.route) {
  if (route !== feed.route) Object.assign(feed, { route, view: null, problem: null });
  clearTimeout(refreshTimer);
  request.abort();
  request = new AbortController();
  const [{ signal }, askedAt] = [request, Date.now()];
  feed.askedAt = askedAt;
  let pause = REFRESH_MS;
  try {
    const view = /** @type {View} */ (await get(route, signal));
    if (signal.aborted) return;
    if (view.stamp.time !== latestTime) [latestTime, feed.movedAt] = [view.stamp.time, Date.now()];
    if ("is_filling" in view && view.is_filling) pause = FILLING_MS;
    else if (parameter("at") && !("nodes" in view && view.nodes.some((node) => node.silence))) pause = Infinity;
    if (!parameter("paused") || !feed.view) feed.view = view;
    feed.problem = null;
  } catch (error) {
    if (signal.aborted) return;
    feed.problem = messageOf(error);
  }
  feed.askedAt = null;
  redraw();
  // A view that is costly to make is asked for less often.
  pause = Math.max(pause, feed.problem ? 0 : Math.min(3 * (Date.now() - askedAt), 4 * REFRESH_MS));
  if (pause < Infinity && !feed.isLocked && !document.hidden) refreshTimer = setTimeout(follow, pause);
}

/** By container: the latest answer, and the question that was last asked. @type {Map<string, {answer: Samples | null, asked: string, isAsking: boolean}>} */
const heldSamples = new Map();

/**
 * What is held of a container, at once. If that is not of this span, the page is drawn again when it is.
 * @param {Record<string, string | null>} selector @param {Span & {step: number}} span
 * @param {string} part tells apart the spans of one container that are shown together
 */
export function samplesOf(selector, { from, to, step }, part = "") {
  const key = queryOf(selector) + part;
  const held = heldSamples.get(key) ?? { answer: null, asked: "", isAsking: false };
  heldSamples.set(key, held);
  // In whole steps, so that days of history are not read again at each refresh.
  const [first, last] = [Math.floor(from / step) - 1, Math.floor(to / step) + 1];
  const times = { window: `${(last - first) * step}ms`, step: `${step}ms`, end: new Date(last * step).toISOString() };
  const route = `samples${queryOf({ ...selector, ...times })}`;
  if (held.asked !== route && !held.isAsking) {
    Object.assign(held, { asked: route, isAsking: true });
    get(route, new AbortController().signal)
      .then(
        (series) => ({ series: /** @type {Series[]} */ (series), problem: null }),
        (error) => {
          setTimeout(() => Object.assign(held, { asked: "" }), REFRESH_MS);
          return { series: held.answer?.series ?? [], problem: messageOf(error) };
        },
      )
      .then((answer) => {
        Object.assign(held, { answer, isAsking: false });
        redraw();
      });
  }
  return held.answer;
}

/** By route, and `null` while it is being asked. @type {Map<string, {value?: unknown, problem?: string} | null>} */
const heldAnswers = new Map();

/** For what is too costly to ask for at each refresh. The page is drawn again when it comes. @param {string} route */
export function answerTo(route) {
  if (!heldAnswers.has(route)) {
    heldAnswers.set(route, null);
    get(route, new AbortController().signal)
      .then(
        (value) => heldAnswers.set(route, { value }),
        (error) => heldAnswers.set(route, { problem: messageOf(error) }),
      )
      .then(redraw);
  }
  return heldAnswers.get(route);
}

export function forgetSamples() {
  heldAnswers.clear();
  heldSamples.clear();
}
