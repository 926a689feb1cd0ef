// One topic: its partitions and its settings.

import { h, link } from "./dom.js";
import { number } from "./format.js";
import { healthBadge, healthSummary } from "./health.js";
import { button, empty, fields, heading, pager, panel, table } from "./parts.js";

/**
 * @typedef {{partition: number, health: number, leader: number, replicas: number[], isr: number[], start: number | null, end: number | null}} Partition
 * @typedef {import("./topics.js").TopicRow & {id: string, readable: boolean, configs: [string, string][] | null, rows: Partition[]}} Topic
 */

/** @param {Partition} p */
const replicas = (p) => h("span", "words", p.replicas.map((id) => (p.isr.includes(id) ? h("span", "", id) : h("s", { title: "out of sync" }, id))));

/** @param {import("./visit.js").Visit} visit */
export function topicPage(visit) {
  const [{ name }, { follows, no_brokers: noBrokers }] = [visit.params, visit.session];
  const { element } = visit.region(5000, () => visit.get("topic", visit.params), (/** @type {Topic} */ t) => h("div", "split aside",
    panel(null, table(t.rows, [
      ["Partition", (p) => h("strong", "", p.partition)],
      ["Health", (p) => healthBadge(p.health)],
      ["Leader", (p) => (p.leader < 0 ? null : p.leader), "minor"],
      ["Replicas", replicas],
      !noBrokers && ["First offset", (p) => number(p.start), "num minor"],
      !noBrokers && ["End", (p) => number(p.end), "num minor"],
      ["Look at", (p) => h("span", "words",
        t.readable && !noBrokers && link("records", { name, partition: p.partition }, "records"),
        follows && link("timeline", { path: `/topics/${name}/${p.partition}` }, "why")), "num"],
    ]), pager(visit, t.partitions)),
    h("div", "stack",
      panel("Topic", fields([["id", t.id], ["partitions", number(t.partitions)], ["replicas", t.replicas], ["health", healthSummary(t.health)]])),
      panel("Its own settings", !t.configs ? empty("You may not see them.") : t.configs.length ? fields(t.configs) : empty("None: all are the defaults.")))));
  return [heading("Topics", "topics", name, follows && button("History", "timeline", { path: `/topics/${name}` })), element];
}
