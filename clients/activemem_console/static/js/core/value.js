/** A value that can be watched. */
export class Value {
  #current;
  #watchers = new Set();

  constructor(initial) {
    this.#current = initial;
  }

  get now() {
    return this.#current;
  }

  set(next) {
    if (next === this.#current) return;
    this.#current = next;
    for (const watcher of [...this.#watchers]) watcher(next);
  }

  /** Calls `watcher` at once, and after each change until `signal` is aborted. */
  watch(watcher, signal) {
    if (signal?.aborted) return;
    this.#watchers.add(watcher);
    signal?.addEventListener("abort", () => this.#watchers.delete(watcher));
    watcher(this.#current);
  }
}
