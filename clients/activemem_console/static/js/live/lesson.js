/** A lesson as the documents that the teaching agent reads and writes. */

import { commit, insert, inserting, removing } from "../core/documents.js";
import { mirror } from "../core/events.js";
import { Doc, literal, newId } from "../core/xml.js";

const TTL_S = 3600;

export class Lesson {
  #following = new AbortController();
  #judged = new Set();
  id = newId();
  /** The lesson as the agent last wrote it; null before it is stored, and once it is gone. */
  doc = null;
  proposals = [];
  gone = false;

  constructor(label, onChange) {
    Object.assign(this, { label, onChange });
  }

  /** `target` is `{point}`, `{box}`, or empty for the middle of the picture. */
  async begin(frame, target) {
    this.stored = insert(Doc.make("lesson", { "m:ttl": TTL_S, label: this.label, camera: frame.camera, frame: frame.id, ...target }), this.id);
    await this.stored;
    const { signal } = this.#following;
    mirror(`/lesson[@m:id=${literal(this.id)}] | /view-proposal[@lesson=${literal(this.id)}]`, signal).watch((documents) => {
      if (!documents) return;
      this.doc = documents.find((doc) => doc.kind === "lesson") ?? null;
      this.gone = !this.doc;
      this.proposals = documents.filter((doc) => doc.kind === "view-proposal");
      this.onChange();
    }, signal);
  }

  get accepted() {
    return this.doc?.number("accepted") ?? 0;
  }

  get waiting() {
    return this.proposals.filter((proposal) => !this.#judged.has(proposal.id));
  }

  /** Whether a verdict has yet to reach the agent. Ending the lesson now would lose that view. */
  get unsettled() {
    return this.waiting.length < this.proposals.length;
  }

  async judge(proposal, accept) {
    if (this.#judged.has(proposal.id)) return;
    this.#judged.add(proposal.id);
    this.onChange();
    try {
      await commit(inserting(Doc.make("view-verdict", { proposal: proposal.id, accept })));
    } catch (error) {
      this.#judged.delete(proposal.id);
      this.onChange();
      throw error;
    }
  }

  /** Accepted views stay. */
  async end() {
    this.onChange = () => this.unsettled || this.#remove();
    await this.stored.then(this.onChange, () => {});
  }

  async #remove() {
    this.#following.abort();
    // If this fails, the lesson's time to live ends it.
    if (!this.gone) await commit(removing(this.id)).catch(() => {});
  }
}
