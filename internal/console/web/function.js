// One function: its instances, its options and its log.

import { h, link } from "./dom.js";
import { number, stamp } from "./format.js";
import { statusBadge } from "./functions.js";
import { button, cards, empty, fields, heading, notice, panel, table } from "./parts.js";

/** @typedef {import("./functions.js").Fn & {log: {time: number, level: string, instance: number, text: string}[] | null}} Details */

/** @param {import("./visit.js").Visit} visit */
export function functionPage(visit) {
  const { name } = visit.params;
  const { element } = visit.region(3000, () => visit.get("function", { name }), (/** @type {Details} */ f) => [
    ...f.instances.filter((i) => i.last_error).slice(0, 5).map((i) =>
      notice(i.status === "failing" ? "bad" : "warn", `The last error of instance ${i.instance}, at ${stamp(i.last_error_time ?? "")}: ${i.last_error}`)),
    h("div", "split aside",
      h("div", "stack",
        panel(null, f.instances.length === 0 ? empty("It is stopped.") : table(f.instances, [
          ["Instance", (i) => h("strong", "", i.instance)],
          ["Status", (i) => statusBadge(i.status)],
          ["Worker", (i) => i.worker, "num"],
          ["Read", (i) => number(i.read), "num"],
          ["Written", (i) => number(i.written), "num"],
          ["Failures", (i) => number(i.failures), "num"],
          ["Dead letters", (i) => number(i.dead_letters), "num"],
          ["Dropped", (i) => number(i.dropped), "num"],
          ["Restarts", (i) => number(i.restarts), "num"],
        ])),
        panel("Log, newest first", !f.log ? empty("Only its owner, or who may alter the cluster, may read it.")
          : f.log.length === 0 ? empty("It has logged nothing.") : cards(table(f.log.toReversed(), [
            ["Time, UTC", (line) => h("span", "dim", stamp(line.time))],
            ["Level", (line) => h("span", /error/i.test(line.level) ? "bad" : /warn/i.test(line.level) ? "warn" : "dim", line.level)],
            ["Instance", (line) => `#${line.instance}`, "num"],
            ["Text", (line) => line.text, "mono wrap wide"],
          ])))),
      panel("Options", fields([
        ["kind", f.kind], ["owner", f.owner], ["group", f.group ? link("group", { name: f.group }, f.group) : "none"], ...Object.entries(f.options),
      ]))),
  ]);
  return [heading("Functions", "functions", name, visit.session.follows && button("History", "timeline", { path: `/functions/${name}` })), element];
}
