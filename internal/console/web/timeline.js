// The history of the metadata, or of one path in it, beside the image or the difference that is picked.

import { fill, h, link } from "./dom.js";
import { diffView, imageView } from "./image.js";
import { PartitionMap } from "./map.js";
import { momentList } from "./moments.js";
import { form } from "./parts.js";

/** @import { Diff, Image } from "./image.js" */
/** @import { MapData } from "./map.js" */
/** @import { Timeline } from "./moments.js" */
/** @import { Answer, Session, Visit } from "./visit.js" */

const pause = 5000;

/** @param {Visit} visit */
export function timelinePage(visit) {
  /** Spares the node a replay unless the question is new, or the history has grown while nothing is picked. */
  const loadMoments = (() => {
    /** @type {{question: string, offset: number, answer: Answer<Timeline>} | undefined} */
    let last;
    return async () => {
      const { path, until, at } = visit.params;
      const question = JSON.stringify([path, until]);
      /** @type {Answer<Session>} */
      const { data: { offset } } = await visit.get("session", {});
      if (last?.question !== question || (offset !== last.offset && !until && !at)) {
        last = { question, offset, answer: await visit.get("timeline", { path, until }) };
      }
      return last.answer;
    };
  })();
  const list = visit.region(pause, loadMoments, (timeline) => h("div", "", momentList(timeline, visit.params)));

  const map = new PartitionMap(visit.signal);
  /** @type {Answer<MapData> | undefined} */
  let mapped;
  /** @type {(asked: boolean) => Promise<Answer<Image | Diff> | null>} */
  const loadPicked = async (asked) => {
    const { path, at, from, skip, in: inside = path } = visit.params;
    if (!asked && (at || from)) return null;
    if (from) return visit.get("diff", { path, from, at });
    /** @type {Answer<Image>} */
    const image = await visit.get("image", { path: inside, at, skip });
    if (image.data.entry?.path === "/") {
      const known = mapped?.data.offset === image.data.offset && mapped;
      /** @type {Answer<MapData>} */
      const answer = known || await visit.get("map", { at });
      if (at !== visit.params.at) return null; // another moment has been picked meanwhile
      if (asked || !known) map.show(answer.data, at);
      mapped = answer;
      image.warnings = [...new Set([...image.warnings, ...answer.warnings])];
    }
    return image;
  };
  const picked = visit.region(pause, loadPicked, (data) => "changes" in data ? h("section", "panel", diffView(visit, data))
    : [h("section", "panel", imageView(visit, data)), data.entry?.path === "/" && map.element]);

  const title = h("h1", "");
  const path = h("input", { name: "path", placeholder: "/topics/orders/0", spellcheck: "false" });
  const until = h("input", { name: "until", placeholder: "offset, time or -10m", size: 17 });
  const side = h("div", "sticky", picked.element);
  const showParams = () => {
    side.classList.toggle("chosen", !!(visit.params.at || visit.params.from || visit.params.in));
    [path.value, until.value] = [visit.params.path ?? "", visit.params.until ?? ""];
    fill(title, path.value ? [link("timeline", {}, "Timeline"), h("span", "dim", " / why "), path.value] : "Timeline");
  };
  showParams();
  visit.changed = () => {
    // In a narrow window what is picked lies above the list.
    const stacked = getComputedStyle(side).position === "static";
    if (stacked || path.value !== (visit.params.path ?? "") || until.value !== (visit.params.until ?? "")) scrollTo(0, 0);
    showParams();
    list.reload();
    picked.reload();
  };
  return [
    h("div", "bar", title, form("timeline", () => ({}), h("label", "", "Path ", path), h("label", "", "Until ", until), h("button", "", "Show"))),
    h("div", "split",
      h("section", "panel", h("div", "bar", h("h2", "", "Changes and their causes"), h("span", "dim", "Pick one to see the image then")), list.element),
      side),
  ];
}
