import { EventEmitter } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { Client } from 'pg';
import type { Service } from './service';

/** A collection is over in a fraction of a second. */
const LOOK_MS = 15;

/**
 * Watches the collection of garbage in the service's database, and emits `collecting` when packs are newly condemned.
 * This only aims faults and counts them. No rule reads it.
 */
export class Collections extends EventEmitter {
  seen = 0;
  private readonly unmarked = new Set<string>();
  private readonly condemned = new Set<string>();
  private connection;
  private watching: Promise<void>;
  private isStopped = false;

  constructor(private readonly service: Service) {
    super();
  }

  start() {
    this.watching = this.watch();
  }

  /** Whether packs are condemned and not yet removed. With every worker dead, that is a collection that was cut short. */
  async isUnfinished() {
    const packs = await this.query('select id from packs where condemned = 1').catch(() => []);
    return packs.length > 0;
  }

  /** How many packs lost their last mark and are now gone. */
  async countRemoved() {
    const left = new Set((await this.query('select id from packs')).map(({ id }) => id));
    return [...this.unmarked].filter((id) => !left.has(id)).length;
  }

  async stop() {
    this.isStopped = true;
    await this.watching;
    await this.disconnect();
  }

  private async watch() {
    for (; !this.isStopped; await sleep(LOOK_MS)) {
      // An open connection would spare SQLite its recovery after a kill.
      const lastKill = this.service.kills.at(-1);
      if (lastKill?.part === 'database' && lastKill.backAt === null) await this.disconnect();
      else await this.look().catch(() => this.disconnect());
    }
  }

  private async look() {
    const condemnedBefore = this.condemned.size;
    for (const { id, condemned } of await this.query(
      'select id, condemned from packs where collect_after is not null',
    )) {
      this.unmarked.add(id);
      if (condemned) this.condemned.add(id);
    }
    if (this.condemned.size === condemnedBefore) return;
    this.seen++;
    this.emit('collecting');
  }

  private async query(sql: string) {
    const { postgres, dataDir } = this.service;
    if (!postgres) {
      this.connection ??= new Sqlite(join(dataDir, 'merv.db'), { readonly: true, timeout: 100 });
      return this.connection.prepare(sql).all();
    }
    if (!this.connection) {
      this.connection = new Client(postgres.url).on('error', () => {});
      await this.connection.connect();
    }
    return (await this.connection.query(sql)).rows;
  }

  private async disconnect() {
    const { connection } = this;
    this.connection = undefined;
    if (this.service.postgres) await connection?.end().catch(() => {});
    else connection?.close();
  }
}
