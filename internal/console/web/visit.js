// A visit to a page: its parameters, and its requests, which end with it.

import { fill, h, query } from "./dom.js";
import { empty, notice } from "./parts.js";

/** @import { Child, Params } from "./dom.js" */

/**
 * @typedef {object} Session
 * @property {string} cluster
 * @property {number} node
 * @property {number} offset
 * @property {string} dir is "" for a running node
 * @property {string} user
 * @property {boolean} follows whether the user may see the metadata
 * @property {string} no_brokers why the brokers cannot be asked, or ""
 */

/**
 * @template Data
 * @typedef {{data: Data, warnings: string[]}} Answer
 */

/** A refusal that asking again would only repeat. */
class Refusal extends Error {}

/**
 * @template Data
 * @param {string} name
 * @param {Params} params
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answer<Data>>}
 */
export async function get(name, params, signal) {
  // The page's own address may have a login in it, which fetch refuses.
  const url = `${location.origin}${location.pathname.replace(/[^/]*$/, "")}console-private/${name}${query(params)}`;
  const late = AbortSignal.timeout(70_000);
  const response = await fetch(url, { signal: signal ? AbortSignal.any([signal, late]) : late }).catch(() => {
    throw new Error("the node does not answer");
  });
  if (response.ok) return response.json();
  throw new ([400, 401, 403, 501].includes(response.status) ? Refusal : Error)((await response.text()).trim());
}

/** @param {unknown} failure */
export const explain = (failure) => (failure instanceof Error ? failure.message : String(failure));

export class Visit {
  /**
   * If the page sets this, it is told of new parameters, and is not built again.
   * @type {(() => void) | undefined}
   */
  changed;
  #ending = new AbortController();

  /**
   * @param {Session} session
   * @param {string} page
   * @param {Record<string, string | undefined>} params
   */
  constructor(session, page, params) {
    this.session = session;
    this.page = page;
    this.params = params;
    this.signal = this.#ending.signal;
  }

  end() {
    this.#ending.abort();
  }

  /**
   * @template Data
   * @param {string} name
   * @param {Params} params
   * @returns {Promise<Answer<Data>>}
   */
  get(name, params) {
    return get(name, params, this.signal);
  }

  /**
   * A part of the page that loads itself, and on a running node keeps up to date. After a failure it dims what it had.
   * @template Data
   * @param {number} pause between two loads, in milliseconds; 0 loads once
   * @param {(asked: boolean) => Promise<Answer<Data> | null>} load may give null for no change, unless it was asked to reload
   * @param {(data: Data) => Child | Child[]} render
   */
  region(pause, load, render) {
    const [notices, body] = [h("div", "stack"), h("div", "stack", empty("Loading…"))];
    const element = h("div", "stack", notices, body);
    let [turn, timer, shown, said] = [0, 0, "", ""];
    /** @type {(tone: "warn" | "bad", texts: string[]) => void} */
    const say = (tone, texts) => {
      if (said !== texts.join()) fill(notices, texts.map((text) => notice(tone, text)));
      said = texts.join();
    };
    // A refresh would take a selection away, or a link from under the pointer's press.
    const inUse = () => body.matches(":active") || (getSelection()?.isCollapsed === false && body.contains(getSelection()?.anchorNode ?? null));

    /** @param {boolean} asked */
    const refresh = async (asked) => {
      const mine = ++turn;
      let again = pause > 0 && !this.session.dir;
      clearTimeout(timer);
      if (this.signal.aborted) return;
      if (asked) element.setAttribute("aria-busy", "true");
      try {
        const answer = asked || !(document.hidden || inUse()) ? await load(asked || !shown) : null;
        if (mine !== turn) return;
        if (answer) {
          const text = JSON.stringify(answer.data);
          if (asked || text !== shown) fill(body, render(answer.data));
          shown = text;
          say("warn", answer.warnings);
          body.classList.remove("stale");
        }
      } catch (failure) {
        if (mine !== turn || this.signal.aborted) return;
        again &&= !(failure instanceof Refusal);
        if (asked) fill(body);
        say("bad", [explain(failure) + (body.hasChildNodes() ? ". What is below is out of date." : "")]);
        shown = "";
        body.classList.add("stale");
      }
      element.removeAttribute("aria-busy");
      if (again) timer = setTimeout(() => refresh(false), pause);
    };
    void refresh(true);
    return { element, reload: () => void refresh(true) };
  }
}
