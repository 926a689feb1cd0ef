// The cluster at a glance.

import { h, link } from "./dom.js";
import { ago, bytes, clock, count, day, number, short, sum } from "./format.js";
import { levels, troubled } from "./health.js";
import { PartitionMap } from "./map.js";
import { badge, notice, panel, swatch, table, tile } from "./parts.js";
import { plot, seriesOf } from "./plot.js";

/** @import { MapData } from "./map.js" */
/** @import { Answer, Visit } from "./visit.js" */

/**
 * @typedef {object} NodeRow
 * @property {number} id
 * @property {string} controller
 * @property {string} broker
 * @property {boolean} worker
 * @property {string} address
 * @property {string} rack
 * @property {number | null} lag
 * @property {number | null} heard_ms
 * @property {boolean} silent
 *
 * @typedef {object} Overview
 * @property {number} offset
 * @property {string} time
 * @property {number} topics
 * @property {number} leader
 * @property {number} epoch
 * @property {string} quorum_error
 * @property {NodeRow[]} nodes
 * @property {import("./plot.js").Sample[]} samples
 */

/** @param {Visit} visit */
export function overviewPage(visit) {
  const [map, live, measured] = [new PartitionMap(visit.signal), !visit.session.dir, !visit.session.no_brokers];
  /** @type {Answer<MapData> | undefined} */
  let mapped;
  let leaders = map.leaders();

  const load = async () => {
    /** @type {Answer<Overview>} */
    const answer = await visit.get("overview", {});
    if (mapped?.data.offset !== answer.data.offset) {
      mapped = await visit.get("map", {});
      map.show(mapped.data);
      leaders = map.leaders();
    }
    return { data: answer.data, warnings: [...answer.warnings, ...mapped.warnings] };
  };
  const { element } = visit.region(1000, load, (o) => {
    const brokers = o.nodes.filter((n) => n.broker).map((n) => n.id);
    return [
      o.quorum_error !== "" && notice("bad", `${o.quorum_error} The rest is as this node last knew it.`),
      h("div", "tiles", quorumTile(o, live), brokersTile(o), partitionsTile(mapped?.data.health ?? [], o.topics),
        tile("Metadata", link("timeline", {}, `offset ${number(o.offset)}`), `last changed ${day(o.time)} ${clock(o.time)} UTC`)),
      measured ? h("div", "plots",
        plot("Records in", o.samples, brokers, 0, short), plot("Bytes in", o.samples, brokers, 1, bytes), plot("Bytes out", o.samples, brokers, 2, bytes))
        : h("p", "dim", live ? "Throughput is on the console of a broker." : "This is what the directory holds. Throughput and lag need a running cluster."),
      panel(null, nodesTable(o, brokers, leaders, live, measured)),
    ];
  });
  return [element, map.element];
}

/** @type {(o: Overview, live: boolean) => HTMLElement} */
function quorumTile(o, live) {
  if (!live) return tile("Last controller", o.leader < 0 ? "not known" : `node ${o.leader}`, `epoch ${o.epoch}`);
  if (o.quorum_error) return tile("Quorum", "no leader", `last led by node ${o.leader}, in epoch ${o.epoch}`, "bad");
  const voters = o.nodes.filter((n) => n.controller === "leader" || n.controller === "follower");
  const up = voters.filter((n) => !n.silent).length;
  return tile("Quorum", `${up} of ${count(voters.length, "voter")}`, `led by node ${o.leader}, in epoch ${o.epoch}`, up < voters.length && "warn");
}

/** @param {Overview} o */
function brokersTile(o) {
  const brokers = o.nodes.filter((n) => n.broker);
  const down = brokers.filter((n) => n.broker !== "active");
  const note = down.slice(0, 3).map((n) => `broker ${n.id} is ${n.broker}`).join(", ") + (down.length > 3 ? ", …" : "");
  return tile("Brokers", `${brokers.length - down.length} of ${brokers.length} active`, note || "none is fenced", down.length > 0 && "bad");
}

/** @type {(health: number[], topics: number) => HTMLElement} */
function partitionsTile(health, topics) {
  const [worst, all] = [health.findLastIndex(Boolean), sum(health)];
  return worst < troubled ? tile("Partitions", all ? `${number(all)} in sync` : "none", `in ${count(topics, "topic")}`)
    : tile("Partitions", `${number(health[worst])} ${levels[worst].name}`, `of ${number(all)} in ${count(topics, "topic")}`, levels[worst].tone);
}

/** @param {NodeRow} n */
const state = (n) => h("span", "words",
  n.broker !== "" && badge(n.broker === "active" ? "good" : n.broker === "stopping" ? "warn" : "bad", n.broker),
  n.controller === "leader" && badge("good", "quorum leader"),
  (n.controller === "follower" || n.controller === "observer") && !n.silent && badge("dim", n.controller),
  n.controller === "registered" && !n.broker && !n.silent && badge("dim", "not known"),
  n.silent && n.broker !== "fenced" && badge("bad", "silent"));

/** @type {(o: Overview, brokers: number[], leaders: Map<number, number>, live: boolean, measured: boolean) => HTMLElement} */
function nodesTable(o, brokers, leaders, live, measured) {
  /** @type {(column: number, format: (rate: number) => string) => (n: NodeRow) => string | undefined} */
  const rate = (column, format) => (n) => {
    const rates = o.samples.at(-1)?.rates[n.id];
    return rates && `${format(rates[column])}/s`;
  };
  return table(o.nodes, [
    ["Node", (n) => h("strong", "", n.broker ? link("timeline", { path: `/cluster/brokers/${n.id}` }, n.id) : n.id)],
    ["Role", (n) => [measured && n.broker !== "" && swatch(seriesOf(brokers, n.id)),
      [n.broker && "broker", n.controller && "controller", n.worker && "worker"].filter(Boolean).join(", ")]],
    ["State", state],
    ["Address", (n) => n.address || null, "mono minor"],
    o.nodes.some((n) => n.rack) && ["Rack", (n) => n.rack || null, "minor"],
    live && ["Metadata lag", (n) => (n.lag === null ? null : h("span", n.lag && n.silent ? "bad" : "", number(n.lag))), "num"],
    live && ["Last heard", (n) => (n.heard_ms === null ? null : h("span", n.silent ? "bad" : "dim", ago(n.heard_ms))), "num minor"],
    ["Leads", (n) => (n.broker ? number(leaders.get(n.id) ?? 0) : null), "num minor"],
    measured && ["Records in", rate(0, short), "num minor"],
    measured && ["Bytes in", rate(1, bytes), "num minor"],
    measured && ["Bytes out", rate(2, bytes), "num minor"],
  ]);
}
