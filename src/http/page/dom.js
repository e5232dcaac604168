// Making elements, and bringing the document up to date. Data enters only as text and attributes, never as markup.

/** @import { Child } from "./types" */
/** @typedef {Partial<Pick<GlobalEventHandlers, typeof HANDLERS[number]>> | Record<string, string | number | boolean | null | undefined>} Attributes */

const HANDLERS = /** @type {const} */ ([
  "onclick",
  "ondblclick",
  "oninput",
  "onsubmit",
  "onkeydown",
  "onpointerdown",
  "onpointermove",
  "onpointerup",
  "onpointerleave",
  "onpointercancel",
]);

/** @param {Element} element @param {Child} child */
function appendChild(element, child) {
  if (Array.isArray(child)) for (const each of child) appendChild(element, each);
  else if (child) element.append(child);
}

/** @param {string} namespace */
function maker(namespace) {
  /** @param {string} selector a tag and its classes, such as `p.quiet` @param {Attributes} attributes @param {Child[]} children */
  return (selector, attributes = {}, ...children) => {
    const [tag = "", ...classes] = selector.split(".");
    const element = document.createElementNS(namespace, tag);
    if (classes.length) element.setAttribute("class", classes.join(" "));
    for (const [name, value] of Object.entries(attributes)) {
      if (typeof value === "function") Reflect.set(element, name, value);
      else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : `${value}`);
    }
    appendChild(element, children);
    return element;
  };
}

export const html = maker("http://www.w3.org/1999/xhtml");
export const svg = maker("http://www.w3.org/2000/svg");

/** @param {Node} node */
const identity = (node) =>
  `${node.nodeName} ${node instanceof Element ? (node.getAttribute("data-key") ?? node.classList[0]) : ""}`;

/** Selected text holds still across a refresh, but must follow what the reader does. */
let holdsSelection = false;

/** @param {Element} shown @param {Element} wanted @param {boolean} isRefresh */
export function show(shown, wanted, isRefresh) {
  holdsSelection = isRefresh;
  update(shown, wanted);
}

/**
 * Changes only what differs, so that a refresh keeps the focus, the selection and whatever is unfolded.
 * @param {Element} shown @param {Element} wanted
 */
function update(shown, wanted) {
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(shown, name, Reflect.get(wanted, name));
  const value = wanted.getAttribute("value");
  if (shown instanceof HTMLInputElement && value !== null && shown.value !== value) shown.value = value;
  updateChildren(shown, [...wanted.childNodes]);
}

/** @param {Element} parent @param {Node[]} wanted */
function updateChildren(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const children = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    if (old instanceof Element && node instanceof Element) update(old, node);
    else if (old && old.nodeValue !== node.nodeValue && !(holdsSelection && isSelected(old)))
      old.nodeValue = node.nodeValue;
    return old ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  children.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

/** @param {Node} text */
function isSelected(text) {
  const selection = getSelection();
  // A command must never lag behind the advice above it.
  return selection?.type === "Range" && selection.containsNode(text, true) && !text.parentElement?.closest("pre");
}

/** Asks for the page to be drawn again. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}
