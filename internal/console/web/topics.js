// The list of topics.

import { h, link } from "./dom.js";
import { number } from "./format.js";
import { healthSummary } from "./health.js";
import { badge, listPage, table } from "./parts.js";

/** @typedef {{name: string, partitions: number, replicas: number, health: number[]}} TopicRow */

/** @param {import("./visit.js").Visit} visit */
export function topicsPage(visit) {
  const hint = visit.session.dir ? ["The directory has no topics."] : ["No topics to show. Make one: ", h("code", "", "balsa topic create orders")];
  return listPage(visit, "Topics", hint, (/** @type {TopicRow[]} */ rows) => table(rows, [
    ["Topic", (t) => h("span", "words", link("topic", { name: t.name }, t.name), t.name.startsWith("__") && badge("dim", "internal")), "wrap"],
    ["Partitions", (t) => number(t.partitions), "num"],
    ["Replicas", (t) => t.replicas, "num minor"],
    ["Health", (t) => healthSummary(t.health), "rest"],
  ]));
}
