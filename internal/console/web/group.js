// One group: its lag in each partition, and its members.

import { h, link } from "./dom.js";
import { count, number } from "./format.js";
import { stateTone } from "./groups.js";
import { empty, heading, meter, pager, panel, table, tile } from "./parts.js";

/**
 * @typedef {{topic: string, partition: number, committed: number | null, end: number | null, lag: number | null, owner: string | null}} Place
 * @typedef {{id: string, instance: string | null, client: string, host: string, partitions: number}} Member
 * @typedef {import("./groups.js").GroupRow & {assignor: string, partitions: {rows: Place[], total: number}, members: Member[]}} Group
 */

/** @param {import("./visit.js").Visit} visit */
export function groupPage(visit) {
  const { element } = visit.region(3000, () => visit.get("group", visit.params), (/** @type {Group} */ g) => {
    const most = Math.max(...g.partitions.rows.map((p) => p.lag ?? 0));
    return [
      h("div", "tiles",
        tile("State", g.state, count(g.member_count, "member"), stateTone(g.state) === "warn" && "warn"),
        tile("Lag", g.lag === null ? "not known" : number(g.lag), `in ${count(g.partitions.total, "partition")}`),
        tile("Protocol", g.protocol, g.assignor && `assigned by ${g.assignor}`),
        tile("Coordinator", `broker ${g.coordinator}`)),
      panel("Partitions", g.partitions.total === 0 ? empty("It has no offsets and no assignments.") : table(g.partitions.rows, [
        ["Topic", (p) => link("topic", { name: p.topic }, p.topic), "wrap"],
        ["Partition", (p) => p.partition, "num"],
        ["Committed", (p) => (p.committed === null ? null : link("records", { name: p.topic, partition: p.partition, from: p.committed }, number(p.committed))), "num"],
        ["End", (p) => number(p.end), "num minor"],
        ["Lag", (p) => (p.lag === null ? null : [number(p.lag), " ", meter(p.lag / most)]), "num"],
        ["Owner", (p) => p.owner, "mono wrap minor"],
      ]), pager(visit, g.partitions.total)),
      panel("Members", g.members.length === 0 ? empty("Nobody is in it.") : table(g.members, [
        ["Member", (m) => m.id, "mono wrap"],
        g.members.some((m) => m.instance) && ["Instance", (m) => m.instance, "wrap"],
        ["Client", (m) => m.client, "wrap"],
        ["Host", (m) => m.host, "mono"],
        ["Partitions", (m) => number(m.partitions), "num"],
      ])),
    ];
  });
  return [heading("Groups", "groups", visit.params.name), element];
}
