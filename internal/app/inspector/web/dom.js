// The one way into the document. A string becomes a text node, with its unseen characters spelled out.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

// Controls, direction overrides, zero-width and filler characters, but not tabs, newlines and the mark of an emoji.
const unseen = /((?:(?!\t|\n|\ufe0f)[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])+)/u;
const mostHighlights = 2000;

/** @param {string} characters */
function spell(characters) {
  return Array.from(characters, (character) => {
    const code = character.codePointAt(0) ?? 0;
    const hex = code.toString(16);
    return code < 0x100 ? `\\x${hex.padStart(2, "0")}` : code < 0x10000 ? `\\u${hex.padStart(4, "0")}` : `\\u{${hex}}`;
  }).join("");
}

/** Spells out unseen characters, where only a string will do. @param {string} text */
export function visible(text) {
  return text.split(unseen).map((part, i) => (i % 2 ? spell(part) : part)).join("");
}

/** @param {Child} child @returns {(Node | string)[]} */
function nodesOf(child) {
  if (typeof child !== "string") return child ? [child] : [];
  const parts = child.split(unseen);
  if (parts.length > mostHighlights) return [visible(child)];
  return parts.map((part, i) => (i % 2 ? h("span", { class: "unseen" }, spell(part)) : part));
}

/** Replaces an element's children. @param {Element} element @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap(nodesOf));
}

/**
 * Makes an element. An attribute whose value is a function is a listener.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, name === "title" ? visible(`${value}`) : `${value}`);
  }
  fill(element, ...children);
  return element;
}

/** Finds an element that index.html has. @param {string} id */
export function byID(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @typedef {{key: string, version?: unknown, make: () => HTMLElement}} Entry */
/** @type {WeakMap<Element, Entry>} */
const madeFrom = new WeakMap();

/**
 * Makes an element's children those of the entries. A child whose key and version are unchanged is left alone,
 * and so keeps its focus, its selection and what was typed into it.
 * @param {Element} parent @param {Entry[]} entries
 */
export function sync(parent, entries) {
  const old = new Map(Array.from(parent.children, (child) => [madeFrom.get(child)?.key, child]));
  const focused = [...old].find(([, child]) => child.contains(document.activeElement));
  const children = entries.map((entry) => {
    const kept = old.get(entry.key);
    const child = kept && madeFrom.get(kept)?.version === entry.version ? kept : entry.make();
    madeFrom.set(child, entry);
    return /** @type {HTMLElement} */ (child);
  });
  const wanted = new Set(/** @type {Element[]} */ (children));
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, i) => parent.children[i] === child || parent.insertBefore(child, parent.children[i] ?? null));

  if (focused && !focused[1].isConnected) {
    // Never a button: a key that was meant for the old one must not press it.
    const successor = children[entries.findIndex((entry) => entry.key === focused[0])];
    (successor?.querySelector("a") ?? document.querySelector("h1"))?.focus({ preventScroll: true });
  }
  return children;
}
