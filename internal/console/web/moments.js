// The list of operations in the history.

import { h, href, link } from "./dom.js";
import { clock, day, number, stamp } from "./format.js";
import { badge, button, empty } from "./parts.js";

/** @import { Tone } from "./dom.js" */

/**
 * @typedef {{path: string, kind: "created" | "changed" | "deleted", text: string}} Change
 * @typedef {{offset: number, time: string, kind: string, cause: string, caller: string, changes: Change[], count: number, uncounted: boolean}} Moment
 * @typedef {{moments: Moment[], earlier: number | null}} Timeline
 */

/** @type {Record<string, Tone | undefined>} */
const tones = {
  broker_fenced: "bad", replica_withdrawn: "bad", recovery: "bad",
  controlled_shutdown: "warn", controller_elected: "warn", best_log_election: "warn", isr_change: "warn",
  broker_unfenced: "good", request: "good",
};

/** @type {(change: Change, within?: string) => HTMLElement} */
export const changeLine = ({ path, text }, within) =>
  h("div", { class: "change", title: `${path} ${text}` }, path !== within && [link("timeline", { path }, path), " "], text.replaceAll(" -> ", " → "));

/**
 * @param {Timeline} timeline
 * @param {Record<string, string | undefined>} params
 */
export function momentList({ moments, earlier }, params) {
  const { path, until, at, from } = params;
  const rows = moments.flatMap((m, i) => {
    const [offset, unlisted] = [String(m.offset), m.count - m.changes.length];
    const picked = offset === at || offset === from;
    const before = m.kind === "snapshot" ? null : m.offset - 1; // what a snapshot follows is not kept
    // The earlier of two is always the one that is compared from.
    const pair = m.offset > Number(at) ? { from: at, at: offset } : { from: offset, at };
    return [
      day(m.time) !== day(moments[i - 1]?.time ?? "") && h("li", "day", `${day(m.time)} UTC`),
      h("li", picked ? "picked" : "",
        h("time", { datetime: m.time, title: stamp(m.time) }, clock(m.time), h("small", "", `@${m.offset}`)),
        h("span", { class: `dot ${tones[m.kind] ?? "dim"}`, title: m.kind.replaceAll("_", " ") }),
        h("div", "",
          h("a", { class: "cause", href: href("timeline", { path, until, at: offset }) }, m.kind === "batch" ? `batch: ${m.cause}` : m.cause),
          m.caller !== "" && h("small", "", m.caller),
          m.changes.map((change) => changeLine(change, path)),
          unlisted > 0 && h("div", "change", link("timeline", { path, until, from: before, at: offset }, `and ${m.uncounted ? "over " : ""}${number(unlisted)} more`))),
        picked ? h("span", "", badge("dim", from ? (offset === from ? "from" : "to") : "shown"))
          : h("a", { class: "button compare", href: href("timeline", { path, until, ...pair }), title: `Compare with ${at ? `@${at}` : "now"}` }, "Compare")),
    ];
  });
  return [
    moments.length ? h("ol", path ? "moments few" : "moments", rows) : empty("Nothing has happened here in the history that is kept."),
    (earlier !== null || !!until) && h("div", "bar pager",
      !!until && button("Latest", "timeline", { ...params, until: null }),
      earlier !== null && button("Earlier", "timeline", { ...params, until: earlier })),
  ];
}
