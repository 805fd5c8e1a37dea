import { setTimeout as sleep } from 'node:timers/promises';
import { Client, type ClientConfig } from 'pg';
import type { Changes, Feed } from './changes';

const CHANNEL = 'merv_changes';
const EVERY_TOPIC = '*';
const RECONNECT_MS = 500;
/** A connection that has silently died shows only when it is used, so an idle one is used this often. */
const PROBE_MS = 5000;
const CLOSE_TIMEOUT_MS = 1000;

/** LISTEN and NOTIFY, on a connection of their own. Topics that come during one send go together in the next. */
export class PostgresFeed implements Feed {
  private readonly pending = new Set<string>();
  private readonly running: Promise<void>;
  private listening = false;
  /** Whether a topic of ours may not have reached the other processes. */
  private mayHaveLostTopics = false;
  private closed = false;
  private wake = (): void => {};

  constructor(
    private readonly config: ClientConfig,
    private readonly changes: Changes,
  ) {
    this.running = this.stayConnected();
  }

  send(topic: string): void {
    if (this.listening) {
      this.pending.add(topic);
      this.wake();
    } else this.mayHaveLostTopics = true;
  }

  async close(): Promise<void> {
    this.closed = true;
    this.wake();
    await Promise.race([this.running, sleep(CLOSE_TIMEOUT_MS, null, { ref: false })]);
  }

  private async stayConnected(): Promise<void> {
    while (!this.closed) {
      // The pool's queries report the same outage to those who can act on it.
      await this.listenAndNotify().catch(() => {});
      if (!this.closed) await this.pause(RECONNECT_MS);
    }
  }

  /** Uses one connection until it fails, or until the feed is closed and has sent all that it had. */
  private async listenAndNotify(): Promise<void> {
    const client = new Client(this.config).on('error', () => this.wake());
    try {
      await client.connect();
      const { rows } = await client.query<{ pid: number }>('select pg_backend_pid() as pid');
      client.on('notification', ({ processId, payload = '' }) => {
        const isOwnEcho = processId === rows[0]?.pid;
        if (isOwnEcho) return;
        if (payload === EVERY_TOPIC) this.changes.deliverAll();
        else this.changes.deliver(payload);
      });
      await client.query(`listen ${CHANNEL}`);
      this.listening = true;
      // Without a connection this process heard nothing and told nothing, so waits here and elsewhere must read again.
      this.changes.deliverAll();
      if (this.mayHaveLostTopics) this.pending.add(EVERY_TOPIC);
      this.mayHaveLostTopics = false;

      while (!this.closed || this.pending.size > 0) {
        if (this.pending.size === 0) await this.pause(PROBE_MS);
        const topics = [...this.pending];
        this.pending.clear();
        await client.query('select pg_notify($1, topic) from unnest($2::text[]) as topic', [CHANNEL, topics]);
      }
    } finally {
      this.mayHaveLostTopics ||= this.listening;
      this.listening = false;
      void client.end();
    }
  }

  /** Sleeps until the time is up or `wake` is called. */
  private pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
