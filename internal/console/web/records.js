// The records of one partition.

import { h } from "./dom.js";
import { bytes, number, stamp } from "./format.js";
import { badge, button, cards, empty, form, heading, panel, table } from "./parts.js";

/**
 * @typedef {{text: string, size: number, hex: boolean, cut: boolean}} Excerpt
 * @typedef {{offset: number, time: number, key: Excerpt | null, value: Excerpt | null, headers: [Excerpt, Excerpt | null][], header_count: number}} Row
 * @typedef {{start: number, end: number, stable: number, from: number, next: number, records: Row[]}} Records
 */

const previewLength = 140;

/** @param {Excerpt | null} e */
function excerpt(e) {
  if (!e?.size) return h("span", "dim", e ? "empty" : "null");
  const [long, mark] = [e.cut || e.text.length > previewLength || e.text.includes("\n"), e.hex && [badge("dim", "hex"), " "]];
  if (!long) return h("span", "mono exact", mark, e.text);
  return h("details", "",
    h("summary", "mono", mark, `${e.text.slice(0, previewLength)}${e.text.length > previewLength ? "…" : ""} `, h("span", "dim", bytes(e.size))),
    h("pre", "", e.text), e.cut && h("p", "dim", "This is only the start. The command balsa consume gives all of it."));
}

/** @param {Row} r */
const headers = (r) => [
  ...r.headers.map(([name, value]) => h("div", "change", excerpt(name), ": ", excerpt(value))),
  r.header_count > r.headers.length && h("div", "change", `and ${number(r.header_count - r.headers.length)} more`),
];

/** @param {import("./visit.js").Visit} visit */
export function recordsPage(visit) {
  const { name, partition = "0", from, before } = visit.params;
  /** @type {(text: string, offset: number | null) => HTMLElement} */
  const goTo = (text, offset) => button(text, "records", { name, partition, from: offset });
  const region = visit.region(0, () => visit.get("records", visit.params), (/** @type {Records} */ page) => {
    const refresh = h("button", { type: "button" }, "Refresh");
    refresh.addEventListener("click", () => region.reload());
    const searched = page.next > page.from ? `at offsets ${number(page.from)} to ${number(page.next - 1)}` : "here";
    return panel(null,
      h("div", "bar",
        h("h2", "", `Partition ${partition} `, h("span", "dim", page.end > page.start ? `has offsets ${number(page.start)} to ${number(page.end - 1)}` : "is empty")),
        page.from > page.start && [goTo("First", page.start), button("Earlier", "records", { name, partition, before: page.from })],
        page.next < page.stable && goTo("Later", page.next), from || before ? goTo("Last", null) : refresh),
      page.records.length === 0 ? empty(`No committed records are ${searched}.`) : cards(table(page.records, [
        ["Offset", (r) => number(r.offset), "num tight"],
        ["Time, UTC", (r) => h("span", "dim", stamp(r.time)), "tight"],
        ["Key", (r) => excerpt(r.key), "wrap"],
        ["Value", (r) => excerpt(r.value), "wrap wide"],
        page.records.some((r) => r.header_count) && ["Headers", headers, "wrap"],
      ])));
  });
  return [
    heading("Topics", "topics", name, form("records", () => ({ name }),
      h("label", "", "Partition ", h("input", { name: "partition", type: "number", min: 0, value: partition })),
      h("label", "", "From ", h("input", { name: "from", value: from, placeholder: "offset, time or -10m", size: 17 })),
      h("button", "", "Read"), button("All partitions", "topic", { name }))),
    region.element,
  ];
}
