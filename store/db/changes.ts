/** Carries topics between the processes that share a store. It may lose some, and echo a process's own. */
export interface Feed {
  send(topic: string): void;
  close(): Promise<void>;
}

/** Waits are woken by `publish`. In case a notice was lost, they also read again this often. */
const RECHECK_MS = 15_000;

/**
 * Each wait that is woken reads the database. So a crowd on one topic is woken a few at a time, or a chatty job with
 * thousands of watchers would leave the process no time for anyone else.
 */
const WAKES_AT_ONCE = 16;
const WAKE_PAUSE_MS = 10;

type Wake = () => void;

/** Wakes those who wait for a row to change. A topic is the id of a lease or a job. */
export class Changes {
  feed?: Feed;
  private readonly listeners = new Map<string, Set<Wake>>();
  /** For each topic whose crowd is being woken, those who have not had their turn, in order. */
  private readonly due = new Map<string, Set<Wake>>();

  /** Wakes the waits on these topics, in this process and in every other. */
  publish(...topics: string[]): void {
    for (const topic of topics) {
      this.deliver(topic);
      this.feed?.send(topic);
    }
  }

  /** Wakes the waits in this process only. */
  deliver(topic: string): void {
    const listeners = this.listeners.get(topic);
    if (!listeners) return;
    const due = this.due.get(topic);
    if (due) for (const wake of listeners) due.add(wake);
    else this.wakeInTurns(topic, new Set(listeners));
  }

  /** Wakes every wait in this process, for when notices may have been lost. */
  deliverAll(): void {
    for (const topic of this.listeners.keys()) this.deliver(topic);
  }

  /** Begins to listen now. `wait` then returns at once if a notice has come meanwhile, or `signal` has aborted. */
  listen(topics: string[], signal?: AbortSignal): { wait(until: number): Promise<void>; close(): void } {
    let wake = (): void => {};
    const woken = new Promise<void>((resolve) => {
      wake = resolve;
    });
    for (const topic of topics) this.listeners.set(topic, (this.listeners.get(topic) ?? new Set()).add(wake));
    signal?.addEventListener('abort', wake);
    if (signal?.aborted) wake();
    return {
      async wait(until) {
        const timer = setTimeout(wake, until - Date.now());
        await woken;
        clearTimeout(timer);
      },
      close: () => {
        for (const topic of topics) this.stopListening(topic, wake);
        signal?.removeEventListener('abort', wake);
      },
    };
  }

  /** Reads until `done` holds, the time `until` comes or `signal` aborts, and gives the last value read. */
  async waitFor<T>(
    topics: string[],
    read: () => Promise<T>,
    done: (value: T) => boolean,
    { until = Number.POSITIVE_INFINITY, signal }: { until?: number; signal?: AbortSignal },
  ): Promise<T> {
    for (;;) {
      // Listening begins before the read, so that a change during it is not missed.
      const change = this.listen(topics, signal);
      try {
        const value = await read();
        if (done(value) || Date.now() >= until || signal?.aborted) return value;
        await change.wait(Math.min(Date.now() + RECHECK_MS, until));
      } finally {
        change.close();
      }
    }
  }

  private stopListening(topic: string, wake: Wake): void {
    this.due.get(topic)?.delete(wake);
    const listeners = this.listeners.get(topic);
    listeners?.delete(wake);
    if (listeners?.size === 0) this.listeners.delete(topic);
  }

  private wakeInTurns(topic: string, due: Set<Wake>): void {
    let woken = 0;
    for (const wake of due) {
      if (woken++ === WAKES_AT_ONCE) break;
      due.delete(wake);
      wake();
    }
    if (due.size === 0) {
      this.due.delete(topic);
      return;
    }
    this.due.set(topic, due);
    setTimeout(() => this.wakeInTurns(topic, due), WAKE_PAUSE_MS);
  }
}
