// The list of functions, sources and sinks.

import { h, link } from "./dom.js";
import { number, sum } from "./format.js";
import { badge, listPage, table } from "./parts.js";

/**
 * @typedef {object} Instance
 * @property {number} instance
 * @property {number | null} worker
 * @property {string} status
 * @property {number} read
 * @property {number} written
 * @property {number} failures
 * @property {number} dead_letters
 * @property {number} dropped
 * @property {number} restarts
 * @property {string} [last_error]
 * @property {string} [last_error_time]
 *
 * @typedef {{name: string, kind: string, status: string, owner: string, group?: string, options: Record<string, string>, instances: Instance[]}} Fn
 */

/** @param {string} status */
export const statusBadge = (status) =>
  badge(status === "running" ? "good" : status === "stopped" ? "dim" : status === "failing" || status === "unassigned" ? "bad" : "warn", status);

/** @param {Fn} f */
function flow({ kind, options }) {
  const connector = `${options.connector} connector`;
  return [kind === "source" ? connector : options.input, kind === "sink" ? connector : options.output].filter(Boolean).join(" → ");
}

/** @param {import("./visit.js").Visit} visit */
export function functionsPage(visit) {
  const hint = ["No functions, sources or sinks to show. See ", h("code", "", "balsa function --help")];
  return listPage(visit, "Functions", hint, (/** @type {Fn[]} */ rows) => table(rows, [
    ["Name", (f) => link("function", { name: f.name }, f.name), "wrap"],
    ["Kind", (f) => f.kind, "minor"],
    ["Status", (f) => statusBadge(f.status)],
    ["Flow", flow, "wrap minor"],
    ["Instances", (f) => f.instances.length, "num minor"],
    ["Read", (f) => number(sum(f.instances.map((i) => i.read))), "num"],
    ["Written", (f) => number(sum(f.instances.map((i) => i.written))), "num"],
    ["Failures", (f) => number(sum(f.instances.map((i) => i.failures))), "num"],
    ["Owner", (f) => f.owner, "wrap minor"],
  ]));
}
