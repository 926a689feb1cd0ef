// The list of consumer groups.

import { link } from "./dom.js";
import { number } from "./format.js";
import { badge, listPage, meter, table } from "./parts.js";

/** @typedef {{group: string, protocol: string, type: string, state: string, coordinator: number, member_count: number, lag: number | null}} GroupRow */

/** @param {string} state */
export const stateTone = (state) => (state === "Stable" ? "good" : state === "Empty" ? "dim" : "warn");

/** @param {import("./visit.js").Visit} visit */
export function groupsPage(visit) {
  return listPage(visit, "Groups", ["No groups to show. One appears when a consumer joins it."], (/** @type {GroupRow[]} */ rows) => {
    const most = Math.max(...rows.map((g) => g.lag ?? 0));
    return table(rows, [
      ["Group", (g) => link("group", { name: g.group }, g.group), "wrap"],
      ["State", (g) => badge(stateTone(g.state), g.state)],
      ["Protocol", (g) => g.protocol, "minor"],
      ["Coordinator", (g) => g.coordinator, "num minor"],
      ["Members", (g) => number(g.member_count), "num minor"],
      ["Lag", (g) => (g.lag === null ? null : [number(g.lag), " ", meter(g.lag / most)]), "num"],
    ]);
  });
}
