// The health of partitions.

import { h } from "./dom.js";
import { number } from "./format.js";
import { badge } from "./parts.js";

/**
 * By the server's numbers, from the best to the worst.
 * @type {{name: string, tone: import("./dom.js").Tone}[]}
 */
export const levels = [
  { name: "healthy", tone: "good" },
  { name: "leader not preferred", tone: "dim" },
  { name: "under-replicated", tone: "warn" },
  { name: "below min ISR", tone: "bad" },
  { name: "offline", tone: "bad" },
];

/** The first level that is trouble. */
export const troubled = 2;

/** @param {number} level */
export const healthBadge = (level) => badge(levels[level].tone, levels[level].name);

/** @param {number[]} counts by level */
export function healthSummary(counts) {
  const badges = levels.flatMap(({ name, tone }, level) => (level > 0 && counts[level] ? [badge(tone, `${number(counts[level])} ${name}`)] : []));
  return badges.length ? h("span", "words", badges.toReversed()) : healthBadge(0);
}
