// Numbers and times as text. Times are in UTC, as those of the balsa command are.

export const none = "–";

const grouped = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number | null} n */
export const number = (n) => (n === null ? none : grouped.format(n));

/** @param {number} n */
export const short = (n) => compact.format(n);

/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(n || 1) / 3)));
  return `${Number((n / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {number} ms */
export const ago = (ms) => (ms < 1000 ? "just now" : ms < 120_000 ? `${Math.round(ms / 1000)} s ago` : `${Math.round(ms / 60_000)} min ago`);

/** @param {string | number} time a record's may be beyond any date */
export function stamp(time) {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? String(time) : date.toISOString().replace("T", " ").replace("Z", "");
}

/** @param {string | number} time */
export const day = (time) => stamp(time).slice(0, 10);

/** @param {string | number} time */
export const clock = (time) => stamp(time).slice(11, 19);

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
