// Throughput over time, stacked by broker.

import { h } from "./dom.js";
import { sum } from "./format.js";

/** @typedef {{time: number, rates: Record<string, number[] | undefined>}} Sample */

const [width, height] = [600, 100];
const colors = 6;

/** @type {(brokers: number[], id: number) => string} */
export const seriesOf = (brokers, id) => `series-${brokers.indexOf(id) % colors}`;

/** @type {(tag: string, attributes: Record<string, string>) => SVGElement} */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** @param {number} peak */
function ceiling(peak) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  return unit * ([1, 2, 3, 5].find((step) => step * unit >= peak * 1.1) ?? (peak * 1.1 > 10 * unit ? 20 : 10));
}

/**
 * @param {string} title
 * @param {Sample[]} samples
 * @param {number[]} brokers
 * @param {number} column of a sample's rates
 * @param {(rate: number) => string} format
 */
export function plot(title, samples, brokers, column, format) {
  const layers = brokers.map((id) => samples.map((sample) => sample.rates[id]?.[column] ?? 0));
  const totals = samples.map((_, i) => sum(layers.map((layer) => layer[i])));
  const [top, end] = [ceiling(Math.max(0, ...totals)), samples.at(-1)?.time ?? 0];
  const span = Math.max(1, Math.ceil((end - (samples[0]?.time ?? 0)) / 15_000)) * 15_000;
  /** @param {number[]} values */
  const points = (values) => values.map((value, i) => `${width * (1 - (end - samples[i].time) / span)},${height * (1 - value / top)}`);

  const now = samples.length ? `${format(totals[totals.length - 1])}/s` : "measuring…";
  const chart = svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${now}` });
  let below = samples.map(() => 0);
  layers.forEach((layer, i) => {
    const above = below.map((value, at) => value + layer[at]);
    const area = svg("polygon", { points: [...points(above), ...points(below).toReversed()].join(" ") });
    area.style.fill = `var(--${seriesOf(brokers, brokers[i])})`;
    chart.append(area);
    below = above;
  });
  return h("section", "panel plot",
    h("div", "bar", h("h2", "", title), h("span", samples.length ? "" : "dim", now)),
    h("div", "frame", chart, totals.some(Boolean) && h("span", "", `${format(top)}/s`)),
    h("div", "axis", h("span", "", `${span / 1000} s ago`), h("span", "", "now")));
}
