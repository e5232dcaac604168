// The page: one view of the server's data, or of the data inside a saved file.

import { linkTo, parameter, queryOf, viewName } from "./address.js";
import { feed, follow, forgetSamples } from "./data.js";
import { html, redraw, show } from "./dom.js";
import { SECOND } from "./format.js";
import { pageHeader, staleness, tokenForm } from "./frame.js";
import { nodePage, nodesPage } from "./node.js";
import { overviewPage } from "./overview.js";
import { quiet } from "./parts.js";
import { workloadPage } from "./workload.js";

/** @import { View } from "./types" */

/** The views that have a route of their own, each with the parameters that choose its data. */
const ROUTES = new Map([
  ["workload", ["namespace", "kind", "name"]],
  ["service", ["node", "cgroup"]],
  ["node", ["node"]],
]);

const root = /** @type {Element} */ (document.getElementById("page"));
const saved = document.getElementById("saved")?.textContent;
/** By route: how far down it was when it was left. @type {Map<string, number>} */
const scrolled = new Map();
let hasArrived = true;
let isDrawDue = false;
let shownStaleness = staleness();

/** @param {View | null} view */
function content(view) {
  if (feed.isLocked) return tokenForm();
  if (!view)
    return feed.problem
      ? [
          html("h1", {}, "There is nothing to show"),
          quiet(
            "It is asked for again every few seconds. ",
            html("a", { href: linkTo("", { at: null }) }, "See all workloads"),
          ),
        ]
      : quiet("Loading…");
  if ("replicas" in view) return workloadPage(view);
  if ("report" in view) return nodePage(view);
  return viewName() === "nodes" ? nodesPage(view) : overviewPage(view, shownStaleness !== null);
}

/** A machine with no pods has only its node's view to show. @param {View | null} view */
function passOverEmptyList(view) {
  if (!view || !("nodes" in view) || view.stamp.context || view.is_filling) return;
  const [only, second] = view.nodes;
  if (only?.capacity && !second && only.pods === 0) location.replace(linkTo("node", { node: only.name }));
}

/** A link to a span opens on its charts, and a list where it was left. */
function arrive() {
  if (hasArrived) return;
  hasArrived = true;
  const charts = root.querySelector(".timelines");
  if (charts && parameter("from")) charts.scrollIntoView();
  else scrollTo(0, charts ? 0 : (scrolled.get(feed.route) ?? 0));
}

/** @param {boolean} isRefresh */
function draw(isRefresh) {
  isDrawDue = false;
  shownStaleness = staleness();
  passOverEmptyList(feed.view);
  const main = html(
    `main${shownStaleness ? ".stale" : ""}`,
    { "data-key": feed.route, tabindex: -1 },
    content(feed.view),
  );
  show(root, html("div", { id: "page" }, pageHeader(feed.view, Boolean(saved)), main), isRefresh);
  if (feed.view) arrive();
  document.title = [root.querySelector("h1")?.textContent, "cgsight"].filter(Boolean).join(" · ");
}

function followAddress() {
  const names = ROUTES.get(viewName());
  const values = Object.fromEntries([...(names ?? []), "at"].map((name) => [name, parameter(name)]));
  const route = `${names ? viewName() : "overview"}${queryOf(values)}`;
  const isNew = !saved && route !== feed.route;
  if (isNew) {
    if (feed.view) scrolled.set(feed.route, scrollY);
    hasArrived = false;
    forgetSamples();
    follow(route);
  }
  draw(false);
  if (isNew) root.querySelector("main")?.focus({ preventScroll: true });
}

addEventListener("redraw", () => {
  if (!isDrawDue) requestAnimationFrame(() => draw(true));
  isDrawDue = true;
});
history.scrollRestoration = "manual";
addEventListener("resize", redraw);
addEventListener("hashchange", followAddress);
addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest(".incident, .death a"))
    root.querySelector(".timelines")?.scrollIntoView();
});
if (saved) {
  feed.view = JSON.parse(saved);
  feed.movedAt = Infinity;
} else {
  document.addEventListener("visibilitychange", () => document.hidden || follow());
  setInterval(() => staleness() !== shownStaleness && redraw(), SECOND);
}
followAddress();
