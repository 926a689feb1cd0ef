// The image at one point, and the difference between two.

import { h, link } from "./dom.js";
import { clock, count, day } from "./format.js";
import { changeLine } from "./moments.js";
import { button, empty, fields, pager, table } from "./parts.js";

/** @import { Visit } from "./visit.js" */

/**
 * @typedef {{offset: number, time: string}} Position
 * @typedef {{path: string, fields: [string, string][], children: {name: string, path: string, summary: string}[], more: boolean}} Entry
 * @typedef {Position & {entry: Entry | null, missing: string}} Image
 * @typedef {{from: Position, to: Position, changes: import("./moments.js").Change[], more: boolean}} Diff
 */

/** @param {Position} p */
const when = (p) => `${day(p.time)} ${clock(p.time)}`;

/** @type {(visit: Visit, image: Image) => import("./dom.js").Child[]} */
export function imageView(visit, image) {
  const { params, session } = visit;
  const [{ entry }, parts] = [image, (params.in ?? params.path ?? "").split("/").filter(Boolean)];
  /** @type {(path: string, text: string) => HTMLElement} */
  const into = (path, text) => link("timeline", { ...params, in: path, skip: null }, text);
  const isPartition = entry && parts.length === 3 && parts[0] === "topics";
  return [
    h("div", "bar pad", h("h2", "", params.at ? `The image at @${image.offset}` : `The latest image, @${image.offset}`), h("span", "dim", when(image)),
      !!params.at && button("Latest", "timeline", { ...params, at: null })),
    parts.length > 0 && h("div", "bar pad",
      h("span", "mono", into("/", "image"), parts.flatMap((part, i) => [" / ", into(`/${parts.slice(0, i + 1).join("/")}`, part)])),
      entry && parts[0] !== "provenance" && entry.path !== params.path && button("Why?", "timeline", { path: entry.path, at: params.at }),
      isPartition && !session.no_brokers && button("Records", "records", { name: parts[1], partition: parts[2] })),
    !entry && empty(image.missing),
    entry && entry.fields.length > 0 && fields(entry.fields),
    entry && parts.length === 0 && h("div", "bar pad folders", entry.children.map((child) => button(child.name, "timeline", { ...params, in: child.path }))),
    entry && parts.length > 0 && entry.children.length > 0 && table(entry.children, [
      ["Name", (child) => into(child.path, child.name), "wrap"],
      entry.children.some((child) => child.summary) && ["Holds", (child) => h("span", "change", child.summary), "wrap"],
    ]),
    entry && entry.fields.length + entry.children.length === 0 && empty("Nothing is here."),
    entry && pager(visit, entry.more),
  ];
}

/** @type {(visit: Visit, diff: Diff) => import("./dom.js").Child[]} */
export function diffView({ params }, { from, to, changes, more }) {
  return [
    h("div", "bar pad", h("h2", "", `From @${from.offset} to @${to.offset}: ${more ? "the first " : ""}${count(changes.length, "difference")}`),
      h("span", "dim", `${when(from)} to ${day(from.time) === day(to.time) ? clock(to.time) : when(to)}`),
      button("Close", "timeline", { ...params, from: null })),
    changes.length ? h("div", "changes", changes.map((change) => changeLine(change))) : empty("The two do not differ here."),
  ];
}
