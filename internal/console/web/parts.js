// The pieces that pages are made of.

import { h, href, link } from "./dom.js";
import { none, number } from "./format.js";

/** @import { Child, Params, Tone } from "./dom.js" */
/** @import { Visit } from "./visit.js" */

const pageSize = 100;

/** @type {(tone: Tone, text: string) => HTMLElement} */
export const badge = (tone, text) => h("span", `badge ${tone}`, text);

/** @type {(tone: Tone, text: string) => HTMLElement} */
export const notice = (tone, text) => h("p", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, text);

/** @type {(...text: Child[]) => HTMLElement} */
export const empty = (...text) => h("p", "empty", ...text);

/** @type {(title: Child, ...body: (Child | Child[])[]) => HTMLElement} */
export const panel = (title, ...body) => h("section", "panel", title && h("div", "bar", h("h2", "", title)), ...body);

/** @type {(label: string, value: Child, note?: Child, tone?: Tone | false) => HTMLElement} */
export const tile = (label, value, note, tone) => h("div", "panel tile", h("span", "", label), h("strong", tone || "", value), h("span", "", note));

/** @param {[Child, Child][]} pairs */
export const fields = (pairs) => h("dl", "", pairs.flatMap(([name, value]) => [h("dt", "", name), h("dd", "", value)]));

/**
 * @param {string} color the name of a CSS variable
 */
export function swatch(color) {
  const element = h("span", "swatch");
  element.style.setProperty("--color", `var(--${color})`);
  return element;
}

/** @param {number} share from 0 to 1 */
export function meter(share) {
  const element = h("span", "meter");
  element.style.setProperty("--share", `${Math.ceil(share * 100) || 0}%`);
  return element;
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {([title: string, cell: (row: Row) => Child | Child[], style?: string] | false)[]} all the columns, where false is none. One with the
 *   style "minor" is left out of a narrow window
 */
export function table(rows, all) {
  const columns = all.filter((column) => column !== false);
  const head = h("tr", "", columns.map(([title, , style]) => h("th", { scope: "col", class: style }, title)));
  const body = rows.map((row) => h("tr", "", columns.map(([title, cell, style]) =>
    h("td", { class: style, "data-title": title }, cell(row) ?? h("span", "dim", none)))));
  return h("div", "scroll", h("table", "", h("thead", "", head), h("tbody", "", body)));
}

/**
 * In a narrow window, gives each of a table's cells with the style "wrap" a line of its own.
 * @param {HTMLElement} rows
 */
export const cards = (rows) => h("div", "cards", rows);

/** @type {(text: string, page: string, params: Params) => HTMLElement} */
export const button = (text, page, params) => h("a", { class: "button", href: href(page, params), "data-key": text }, text);

/**
 * Leads through a list by the parameter "skip".
 * @param {Visit} visit
 * @param {number | boolean} total or else whether there is more
 */
export function pager({ page, params }, total) {
  const skip = Number(params.skip) || 0;
  const more = typeof total === "number" ? skip + pageSize < total : total;
  return (skip > 0 || more) && h("div", "bar pager",
    typeof total === "number" && skip < total && h("span", "dim", `${number(skip + 1)}–${number(Math.min(skip + pageSize, total))} of ${number(total)}`),
    skip > 0 && button("Previous", page, { ...params, skip: Math.max(skip - pageSize, 0) || null }),
    more && button("Next", page, { ...params, skip: skip + pageSize }));
}

/**
 * @param {string} label
 * @param {string | undefined} value
 * @param {(text: string) => void} changed is called once the typing pauses
 */
export function search(label, value, changed) {
  const input = h("input", { type: "search", value, placeholder: `${label}  ( / )`, "aria-label": label, spellcheck: "false" });
  let pause = 0;
  input.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(() => input.isConnected && changed(input.value.trim()), 150);
  });
  return input;
}

/**
 * A form that goes to a page, with its inputs as further parameters.
 * @param {string} page
 * @param {() => Params} params
 * @param {...Child} children
 */
export function form(page, params, ...children) {
  const element = h("form", "bar", ...children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const before = location.hash;
    location.hash = href(page, { ...params(), ...Object.fromEntries([...element.querySelectorAll("input")].map((i) => [i.name, i.value.trim()])) });
    if (location.hash === before) dispatchEvent(new HashChangeEvent("hashchange")); // asking again loads again
  });
  return element;
}

/** @type {(parent: string, page: string, name: string | undefined, ...rest: Child[]) => HTMLElement} */
export const heading = (parent, page, name, ...rest) => h("div", "bar", h("h1", "", link(page, {}, parent), h("span", "dim", " / "), name), ...rest);

/**
 * A page that is one list, with a filter.
 * @template Row
 * @param {Visit} visit
 * @param {string} title
 * @param {Child[]} hint for when there is nothing
 * @param {(rows: Row[]) => Child} render
 */
export function listPage(visit, title, hint, render) {
  const list = visit.region(5000, () => visit.get(visit.page, visit.params), (/** @type {{rows: Row[], total: number}} */ { rows, total }) =>
    panel(null, rows.length ? render(rows) : total ? empty("Nothing is on this page.")
      : visit.params.filter ? empty("Nothing matches the filter.") : empty(...hint), pager(visit, total)));
  const filter = search(`Filter ${title.toLowerCase()}`, visit.params.filter, (text) => location.replace(href(visit.page, { filter: text })));
  visit.changed = () => {
    if (document.activeElement !== filter) filter.value = visit.params.filter ?? "";
    list.reload();
  };
  return [h("div", "bar", h("h1", "", title), filter), list.element];
}
