// Shows the page that the address names.

import { fill, h } from "./dom.js";
import { functionPage } from "./function.js";
import { functionsPage } from "./functions.js";
import { groupPage } from "./group.js";
import { groupsPage } from "./groups.js";
import { overviewPage } from "./overview.js";
import { empty, notice, panel } from "./parts.js";
import { recordsPage } from "./records.js";
import { timelinePage } from "./timeline.js";
import { topicPage } from "./topic.js";
import { topicsPage } from "./topics.js";
import { explain, get, Visit } from "./visit.js";

/** @import { Child } from "./dom.js" */
/** @import { Answer, Session } from "./visit.js" */

/** @type {Map<string, {tab: string, build: (visit: Visit) => Child[], needs?: "metadata" | "brokers"}>} */
const pages = new Map([
  ["overview", { tab: "Overview", build: overviewPage, needs: "metadata" }],
  ["timeline", { tab: "Timeline", build: timelinePage, needs: "metadata" }],
  ["topics", { tab: "Topics", build: topicsPage }],
  ["topic", { tab: "Topics", build: topicPage }],
  ["records", { tab: "Topics", build: recordsPage, needs: "brokers" }],
  ["groups", { tab: "Groups", build: groupsPage, needs: "brokers" }],
  ["group", { tab: "Groups", build: groupPage, needs: "brokers" }],
  ["functions", { tab: "Functions", build: functionsPage, needs: "brokers" }],
  ["function", { tab: "Functions", build: functionPage, needs: "brokers" }],
]);

const main = document.querySelector("main") ?? document.body;

/** @type {Visit | undefined} */
let visit;

/** @param {Session} session */
function show(session) {
  const [, given, search] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const name = given || (session.follows ? "overview" : "topics");
  const params = Object.fromEntries(new URLSearchParams(search));
  if (visit?.page === name && visit.changed) {
    visit.params = params;
    visit.changed();
    return;
  }
  const [page, first] = [pages.get(name), !visit];
  visit?.end();
  visit = new Visit(session, name, params);
  const obstacle = page?.needs === "brokers" ? session.no_brokers
    : page?.needs === "metadata" && !session.follows && "this needs the rights to describe the cluster and its settings";
  fill(main, !page ? panel(null, empty("There is no such page."))
    : obstacle ? [h("h1", "", page.tab), panel(null, empty(`${obstacle}.`))] : page.build(visit));
  document.title = [params.name, page?.tab, "balsa"].filter(Boolean).join(" · ");
  for (const tab of document.querySelectorAll("header nav a")) tab.ariaCurrent = tab.textContent === page?.tab ? "page" : null;
  if (!first) main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function start() {
  try {
    const { data: session } = await /** @type {Promise<Answer<Session>>} */ (get("session", {}));
    const source = [session.dir || `cluster ${session.cluster}`, session.node >= 0 && `node ${session.node}`, session.user];
    fill(document.querySelector("#source") ?? main, source.filter(Boolean).join(" · "));
    addEventListener("hashchange", () => show(session));
    show(session);
  } catch (failure) {
    fill(main, notice("bad", explain(failure)));
    setTimeout(start, 2000);
  }
  main.removeAttribute("aria-busy");
}

addEventListener("keydown", (event) => {
  const filter = main.querySelector("input");
  if (event.key === "/" && filter && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    filter.focus();
  }
});

void start();
