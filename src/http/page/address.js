// All that chooses what is shown is in the address, so that a link opens the same thing.

/** @import { Span, Workload } from "./types" */
/** @typedef {Record<string, string | null | undefined>} Parameters */

/** `#/workload?name=web` is the view `workload`. */
export const viewName = () => location.hash.slice(2).split("?")[0] ?? "";

const parameters = () => new URLSearchParams(location.hash.split("?")[1]);

/** @param {string} name */
export const parameter = (name) => parameters().get(name);

/** Those with no value are left out. @param {Parameters} values */
export function queryOf(values) {
  const given = Object.entries(values).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return given.length ? `?${new URLSearchParams(given).toString().replaceAll("%3A", ":")}` : "";
}

/** @param {string} view @param {Parameters} values */
export const linkTo = (view, values = {}) => `#/${view}${queryOf({ at: parameter("at"), ...values })}`;

/** This view, with some parameters changed. @param {Parameters} changes */
export const linkHere = (changes) => linkTo(viewName(), { ...Object.fromEntries(parameters()), ...changes });

/** @param {string | null} namespace @param {Workload} workload @param {Parameters} more */
export const workloadLink = (namespace, workload, more = {}) => linkTo("workload", { namespace, ...workload, ...more });

/** @param {Span} span */
export const spanParameters = ({ from, to }) => ({
  last: null,
  from: new Date(from).toISOString(),
  to: new Date(to).toISOString(),
});

/** A change that the Back button undoes. @param {Parameters} changes */
export function go(changes) {
  location.hash = linkHere(changes);
}

/** A change that is too small for the Back button, such as a typed letter. @param {Parameters} changes */
export function adjust(changes) {
  history.replaceState(null, "", linkHere(changes));
  dispatchEvent(new Event("hashchange"));
}
