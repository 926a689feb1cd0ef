// The only way in which anything gets into a page. A string always becomes text.

/** @typedef {Node | string | number | null | undefined | false} Child */
/** @typedef {Record<string, string | number | null | undefined>} Params */
/** @typedef {"good" | "warn" | "bad" | "dim"} Tone */

/**
 * Spells out characters that are invisible, or that would reorder their neighbours.
 * @param {string} text
 */
const visible = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}\u200b\ufeff]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** @param {(Child | Child[])[]} children */
const nodes = (children) =>
  children.flat().flatMap((c) => (c === null || c === undefined || c === false ? [] : [c instanceof Node ? c : visible(String(c))]));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Params} attributes a string is the class
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes || null } : attributes)) {
    if (value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Element} e */
const key = (e) => e.getAttribute("data-key") ?? e.getAttribute("href");

/**
 * Replaces an element's children, and keeps the keyboard on the same link and its tables scrolled as they were.
 * @param {Element} element
 * @param {...(Child | Child[])} children
 */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  const scrolled = [...element.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
  element.replaceChildren(...nodes(children));
  if (scrolled.some(Boolean)) element.querySelectorAll(".scroll").forEach((table, i) => (table.scrollLeft = scrolled[i] ?? 0));
  if (focused && key(focused)) [...element.querySelectorAll("a")].find((a) => key(a) === key(focused))?.focus({ preventScroll: true });
}

/** @param {Params} params */
export function query(params) {
  const given = Object.entries(params).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @type {(page: string, params?: Params) => string} */
export const href = (page, params = {}) => `#/${page}${query(params)}`;

/** @type {(page: string, params: Params, ...text: Child[]) => HTMLAnchorElement} */
export const link = (page, params, ...text) => h("a", { href: href(page, params) }, ...text);
