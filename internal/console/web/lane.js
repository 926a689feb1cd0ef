// One broker's partitions, as cells on a canvas that the mouse and the arrow keys can point at.

import { h } from "./dom.js";
import { levels, troubled } from "./health.js";

export class Lane {
  /** @type {number[]} */
  #cells = [];
  #size = 1;
  #columns = 1;
  #at = 0;
  #canvas = h("canvas", { tabindex: 0, role: "application", height: 0 });
  #cursor = h("div", { class: "cursor", hidden: "" });
  label = h("div", "");
  area = h("div", "cells", this.#canvas, this.#cursor);
  element = h("div", "lane", this.label, this.area);

  /**
   * @param {string} name
   * @param {(cell: number | undefined) => void} point
   * @param {(cell: number) => void} open
   */
  constructor(name, point, open) {
    const canvas = this.#canvas;
    canvas.ariaLabel = `Partitions of ${name}. The arrow keys move, and Enter opens one.`;
    /** @param {number} at */
    const move = (at) => {
      this.#cursor.hidden = !(at in this.#cells);
      point(this.#cells[at]);
      if (this.#cursor.hidden) return;
      this.#at = at;
      const side = `${this.#side()}px`;
      Object.assign(this.#cursor.style, {
        left: `${(at % this.#columns) * this.#size}px`, top: `${Math.floor(at / this.#columns) * this.#size}px`, width: side, height: side,
      });
    };
    /** @param {MouseEvent} event */
    const under = (event) => Math.floor(event.offsetY / this.#size) * this.#columns + Math.floor(event.offsetX / this.#size);
    canvas.addEventListener("mousemove", (event) => move(under(event)));
    canvas.addEventListener("click", (event) => under(event) in this.#cells && open(this.#cells[under(event)]));
    canvas.addEventListener("focus", () => move(Math.min(this.#at, this.#cells.length - 1)));
    for (const type of ["mouseleave", "blur"]) canvas.addEventListener(type, () => move(-1));
    canvas.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.#columns, ArrowDown: this.#columns, Home: -Infinity, End: Infinity }[event.key];
      if (step && !event.altKey) {
        event.preventDefault();
        move(Math.max(0, Math.min(this.#at + step, this.#cells.length - 1)));
      } else if (event.key === "Enter" && this.#at in this.#cells) {
        open(this.#cells[this.#at]);
      }
    });
  }

  /** A cell's side, without the gap. */
  #side() {
    return this.#size - (this.#size >= 10 ? 2 : this.#size >= 4 ? 1 : 0);
  }

  /**
   * @param {number[]} cells indexes into health
   * @param {Uint8Array} health
   * @param {number} size of a cell, in pixels
   * @param {number} width
   */
  draw(cells, health, size, width) {
    const [canvas, columns, scale] = [this.#canvas, Math.max(1, Math.floor(width / size)), Math.min(2, Math.ceil(devicePixelRatio))];
    [this.#cells, this.#size, this.#columns] = [cells, size, columns];
    const [side, height] = [this.#side(), Math.ceil(cells.length / columns) * size];
    Object.assign(canvas, { width: columns * size * scale, height: height * scale, tabIndex: cells.length ? 0 : -1 });
    Object.assign(canvas.style, { width: `${columns * size}px`, height: `${height}px` });
    const context = canvas.getContext("2d");
    if (!context) return;
    context.scale(scale, scale);
    const style = getComputedStyle(document.documentElement);
    levels.forEach((_, level) => {
      context.fillStyle = style.getPropertyValue(`--health-${level}`);
      // Among very small cells the healthy fade and the troubled swell, so that a single one shows.
      context.globalAlpha = side === size && level < troubled ? 0.45 : 1;
      const swell = side === size && level >= troubled ? level - 1 : 0;
      for (let at = 0; at < cells.length; at++) {
        if (health[cells[at]] !== level) continue;
        const first = at;
        // Cells without gaps are drawn a run at a time.
        if (side === size) while ((at + 1) % columns && at + 1 < cells.length && health[cells[at + 1]] === level) at++;
        const [x, y] = [(first % columns) * size, Math.floor(first / columns) * size];
        context.fillRect(x - swell, y - swell, (at - first) * size + side + 2 * swell, side + 2 * swell);
      }
    });
  }
}
