// What `cgsight compare` says of a workload. It reads days of history, so it waits to be asked.

import { go, parameter, queryOf } from "./address.js";
import { answerTo } from "./data.js";
import { html } from "./dom.js";
import { bullets, prose, quiet, section, table } from "./parts.js";

/** @import { Comparison, WorkloadView } from "./types" */

const TONES = { worse: "problem", better: "ok", same: "ok", inconclusive: "notice" };

/** @param {Comparison} comparison */
const comparisonCard = ({ verdict, summary, change, columns, rows, unknowns }) => [
  html(
    `div.comparison.card.${TONES[verdict]}`,
    {},
    html("p.outcome", {}, summary),
    change && quiet(change),
    bullets(unknowns),
  ),
  rows.length > 0 && table("Before and after", columns, rows, 24),
];

/** @param {WorkloadView} view */
export function comparisonSection({ namespace, workload, replicas }) {
  const isSaved = replicas.some(({ lanes }) => lanes.some((lane) => lane.series));
  if (isSaved || !namespace) return null;
  const title = "Did the latest release or resize make it worse?";
  if (!parameter("compare") && !replicas.some((replica) => replica.undo))
    return section(title, html("button.compare", { onclick: () => go({ compare: "1" }) }, "Compare before and after"));
  const answer = answerTo(`comparison${queryOf({ namespace, ...workload, at: parameter("at") })}`);
  if (!answer) return section(title, quiet("Reading its history…"));
  if (answer.problem) return section(title, quiet(prose(`It could not be compared: ${answer.problem}.`)));
  return section(title, comparisonCard(/** @type {Comparison} */ (answer.value)));
}
