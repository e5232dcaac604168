// What the first view's filter finds: whatever an alert or a command prints.

/** @import { Workload } from "./types" */

const SHORT_KINDS = { Deployment: "deploy", StatefulSet: "sts", DaemonSet: "ds", ReplicaSet: "rs", CronJob: "cj" };

/**
 * @param {string} filter
 * @param {{namespace: string | null, workload: Workload | null}} owner
 * @param {(string | null)[]} others its other names, and what befell it
 */
export function isFound(filter, { namespace, workload }, others) {
  const kinds = [workload?.kind, Reflect.get(SHORT_KINDS, workload?.kind ?? ""), "pod"];
  const text = [namespace, ...kinds, workload?.name, ...others].join(" ").toLowerCase();
  const ownPods = `${workload?.name.toLowerCase()}-`;
  // An alert prints `pod="web-0"`, and a command `-n shop` or `shop/web-0/app`.
  const words = filter
    .toLowerCase()
    .replace(/\w+=|(^|\s)-n\s/g, " ")
    .split(/[\s/,"'{}]+/);
  return words.every((word) => text.includes(word) || word.startsWith(ownPods));
}
