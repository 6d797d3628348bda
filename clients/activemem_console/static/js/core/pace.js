/** Ways to keep bursts of events from becoming bursts of work. */

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `work` one call at a time, at least `gapMs` apart. Calls made meanwhile become a single further run. */
export function coalesced(work, gapMs, signal) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted && !signal?.aborted) {
        wanted = false;
        await work();
        await pause(gapMs);
      }
    } finally {
      running = false;
    }
  };
}

export function repeat(work, intervalMs, signal) {
  const timer = setInterval(work, intervalMs);
  signal.addEventListener("abort", () => clearInterval(timer));
}

/** Gives a fresh signal at each call and aborts the one before, so that only the latest request counts. */
export function succession(parent) {
  let controller;
  parent.addEventListener("abort", () => controller?.abort());
  return () => {
    controller?.abort();
    controller = new AbortController();
    if (parent.aborted) controller.abort();
    return controller.signal;
  };
}
