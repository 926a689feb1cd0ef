// The map of all partitions, by broker and by health.

import { fill, h, href } from "./dom.js";
import { count, number, sum } from "./format.js";
import { levels } from "./health.js";
import { Lane } from "./lane.js";
import { empty, search, swatch } from "./parts.js";

/** @typedef {{offset: number, health: number[], lanes: number[], topics: string[], counts: number[], cells: string}} MapData */

/** The pixels of height that the cells should fit in. */
const room = 460;
const hint = "Each cell is a partition. Click one to see why it is there, or filter to enlarge them.";

/** @param {MapData} data */
function decode(data) {
  const [packed, total] = [atob(data.cells), sum(data.counts)];
  const [lane, health, topic, first] = [new Uint32Array(total), new Uint8Array(total), new Uint32Array(total), new Uint32Array(data.counts.length)];
  let [cell, read] = [0, 0];
  data.counts.forEach((partitions, t) => {
    first[t] = cell;
    for (const end = cell + partitions; cell < end; cell++) {
      let value = 0;
      for (let shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
        byte = packed.charCodeAt(read++);
        value |= (byte & 0x7f) << shift;
      }
      lane[cell] = value >> 3;
      health[cell] = value & 7;
      topic[cell] = t;
    }
  });
  return { data, lane, health, topic, first };
}

export class PartitionMap {
  #map = decode({ offset: 0, health: [], lanes: [], topics: [], counts: [], cells: "" });
  #filter = "";
  /** The one level of health that is shown, or -1. */
  #only = -1;
  #width = 0;
  /** @type {string | undefined} */
  #at;
  /** @type {Map<number, Lane>} */
  #lanes = new Map();
  #body = h("div", "");
  #readout = h("p", { class: "readout", "aria-live": "polite" }, hint);
  #legend = levels.map(() => h("button", { type: "button" }));

  /** @param {AbortSignal} signal ends the watch on the window's size and colors */
  constructor(signal) {
    const filter = search("Filter topics", "", (text) => {
      this.#filter = text.toLowerCase();
      this.#draw();
    });
    this.#legend.forEach((button, level) => button.addEventListener("click", () => {
      this.#only = this.#only === level ? -1 : level;
      this.#draw();
    }));
    this.element = h("section", { class: "panel map", hidden: "" },
      h("div", "bar", h("h2", "", "Partitions"), h("div", { class: "bar legend", role: "group", "aria-label": "Show only" }, this.#legend), filter),
      this.#body, this.#readout);
    const resized = new ResizeObserver(() => this.#body.clientWidth !== this.#width && requestAnimationFrame(() => this.#draw()));
    resized.observe(this.#body);
    signal.addEventListener("abort", () => resized.disconnect());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#draw(), { signal });
  }

  /**
   * @param {MapData} data
   * @param {string} [at] the point in the history that it is of
   */
  show(data, at) {
    [this.#map, this.#at, this.element.hidden] = [decode(data), at, false];
    if (data.lanes.join() !== [...this.#lanes.keys()].join()) {
      this.#lanes = new Map(data.lanes.map((id) => [id, new Lane(`broker ${id}`, (cell) => this.#point(cell), (cell) => this.#open(cell))]));
    }
    this.#draw();
  }

  /** Counts the partitions that have a leader, by broker. */
  leaders() {
    const { data, lane, health } = this.#map;
    const counts = data.lanes.map(() => 0);
    health.forEach((level, cell) => (counts[lane[cell]] += level < levels.length - 1 ? 1 : 0));
    return new Map(data.lanes.map((id, i) => [id, counts[i]]));
  }

  /** @param {number} cell */
  #name(cell) {
    const { data, topic, first } = this.#map;
    return `${data.topics[topic[cell]]}/${cell - first[topic[cell]]}`;
  }

  /** @param {number | undefined} cell */
  #point(cell) {
    this.#readout.classList.toggle("pointing", cell !== undefined);
    if (cell === undefined) return fill(this.#readout, hint);
    const { name, tone } = levels[this.#map.health[cell]];
    fill(this.#readout, h("strong", "", this.#name(cell)), " · ", h("span", tone, name));
  }

  /** @param {number} cell */
  #open(cell) {
    location.hash = href("timeline", { path: `/topics/${this.#name(cell)}`, at: this.#at });
  }

  #draw() {
    const { data, lane, health, topic } = this.#map;
    const wanted = data.topics.map((name) => name.toLowerCase().includes(this.#filter));
    const counts = levels.map(() => 0);
    /** @type {number[][]} */
    const cells = data.lanes.map(() => []);
    for (let cell = 0; cell < health.length; cell++) {
      if (!wanted[topic[cell]]) continue;
      counts[health[cell]]++;
      if (this.#only < 0 || health[cell] === this.#only) cells[lane[cell]].push(cell);
    }
    this.#legend.forEach((button, level) => {
      button.ariaPressed = String(this.#only === level);
      fill(button, swatch(`health-${level}`), h("span", counts[level] ? "" : "dim", `${number(counts[level])} ${levels[level].name}`));
    });

    const [lanes, shown] = [[...this.#lanes.values()], sum(cells.map((some) => some.length))];
    this.#width = this.#body.clientWidth;
    this.#readout.hidden = !shown;
    if (!shown) return fill(this.#body, empty(health.length ? "No partition matches." : "There are no partitions."));
    if (this.#body.firstChild !== lanes[0].element) fill(this.#body, lanes.map((one) => one.element));
    const width = lanes[0].area.clientWidth;
    if (!width) return; // it is drawn once it is in the page
    const size = Math.max(2, Math.min(18, Math.floor(Math.sqrt((width * room) / shown))));
    lanes.forEach((one, i) => {
      fill(one.label, `broker ${data.lanes[i]}`, h("small", "", count(cells[i].length, "partition")));
      one.draw(cells[i], health, size, width);
    });
  }
}
