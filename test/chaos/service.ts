import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { startTemporal } from '../../cli/service/temporal-server';
import { startPostgres, startS3 } from '../support/backends';
import { freePort } from '../support/ports';
import { until } from '../support/until';
import type { Dice } from './dice';

const MAIN = join(__dirname, '../../dist/cli/main.js');
const TIMINGS = {
  graceMs: 120_000,
  bootTimeoutMs: 120_000,
  listLagMs: 4000,
  unreachableMs: 20_000,
  stallMs: 60_000,
  silenceMs: 60_000,
  saveEveryMs: 10_000,
  readersGraceMs: 3000,
  pollMs: 1000,
  deleteRetryMs: 4000,
  stuckMs: 20_000,
  historyEvents: 150,
  paceScale: 0.01,
};
export const SWEEP_SECONDS = 10;
const READY = { gateway: 'gateway listening', worker: 'worker polling' };

interface Process {
  role: keyof typeof READY;
  log: string;
  port: number;
  child?: ChildProcess;
}

/** The built service, as processes that can be killed. */
export class Service {
  readonly adminKey = 'ma_MARKER-admin-key';
  readonly dataDir: string;
  readonly processes: Process[] = [];
  readonly kills = [];
  /** Processes that ended without being killed. */
  readonly crashes: string[] = [];
  temporal;
  postgres;
  s3;
  private env: Record<string, string>;
  private ports;
  private stopped = false;

  constructor(private readonly dir: string) {
    this.dataDir = join(dir, 'data');
    mkdirSync(this.dataDir);
  }

  get urls() {
    return this.processes.filter(({ role }) => role === 'gateway').map(({ port }) => `http://127.0.0.1:${port}`);
  }

  async start(backend: string, env: Record<string, string>) {
    const scaledOut = backend === 'postgres';
    this.ports = { grpc: await freePort(), ui: await freePort() };
    await this.startTemporal();
    if (scaledOut) {
      this.postgres = await startPostgres();
      this.s3 = await startS3();
    }
    this.env = {
      PATH: process.env.PATH,
      HOME: this.dir,
      TEMPORAL_ADDRESS: this.temporal.address,
      MERV_DATA_DIR: this.dataDir,
      MERV_ADMIN_KEY: this.adminKey,
      MERV_MASTER_KEY: 'MARKER-master-key',
      MERV_SWEEP_SECONDS: String(SWEEP_SECONDS),
      MERV_TIMINGS: new URLSearchParams(TIMINGS).toString().replaceAll('&', ','),
      ...(scaledOut && { MERV_DATABASE_URL: this.postgres.url, MERV_BLOB_URL: this.s3.url }),
      ...env,
    };
    for (const role of ['gateway', 'worker'] as const) {
      for (const n of scaledOut ? [1, 2] : [1])
        this.processes.push({ role, log: join(this.dir, `${role}-${n}.log`), port: await freePort() });
    }
    await Promise.all(this.processes.map((each) => this.launch(each)));
  }

  /** SIGKILL. Resolves when the part is back. */
  async kill(part: string, dice: Dice) {
    const kill = { part, at: Date.now(), backAt: null };
    this.kills.push(kill);
    if (part === 'temporal') {
      await this.temporal.stop(0);
      renameSync(join(this.dataDir, 'temporal.log'), join(this.dataDir, `temporal-${this.kills.length}.log`));
      await this.startTemporal();
    } else if (part === 'database' && this.postgres) await this.postgres.restart();
    else {
      // SQLite has no server: it dies with all the processes that have it open.
      const victims =
        part === 'database' ? this.processes : [dice.pick(this.processes.filter(({ role }) => role === part))];
      await Promise.all(victims.map((each) => this.end(each)));
      await Promise.all(victims.map((each) => this.launch(each)));
    }
    kill.backAt = Date.now();
  }

  /** SIGKILL for every worker, so that it surely meets the work in hand. `nameWork` says, while they are dead, what that was. */
  async killWorkers(nameWork: () => Promise<string | null>) {
    const kill = { part: 'worker', during: null, at: Date.now(), backAt: null };
    this.kills.push(kill);
    const workers = this.processes.filter(({ role }) => role === 'worker');
    await Promise.all(workers.map((each) => this.end(each)));
    kill.during = await nameWork();
    await Promise.all(workers.map((each) => this.launch(each)));
    kill.backAt = Date.now();
  }

  async stopProcesses() {
    this.stopped = true;
    await Promise.all(this.processes.map((each) => this.end(each)));
  }

  async stop() {
    await this.stopProcesses();
    await Promise.all([this.temporal?.stop(0), this.postgres?.stop(), this.s3?.stop()]);
  }

  private async startTemporal() {
    this.temporal = await startTemporal(this.dataDir, this.ports);
    await this.temporal.ready;
  }

  private async launch(each: Process) {
    if (this.stopped) return;
    const log = openSync(each.log, 'a');
    const from = readFileSync(each.log).length;
    const env = { ...this.env, MERV_PORT: String(each.port) };
    const child = spawn(process.execPath, [MAIN, each.role], { env, stdio: ['ignore', log, log] });
    closeSync(log);
    each.child = child;
    child.on('exit', (code, signal) => {
      if (each.child !== child) return;
      this.crashes.push(`A ${each.role} ended by itself (${code ?? signal}): see ${each.log}`);
      each.child = undefined;
      setTimeout(() => this.launch(each).catch(() => {}), 1000).unref();
    });
    await until(() => each.child !== child || readFileSync(each.log).includes(READY[each.role], from), 120_000);
  }

  private async end(each: Process) {
    const { child } = each;
    each.child = undefined;
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }
}
