import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, mkdirSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startTemporal } from '../../cli/service/temporal-server';
import { removeHost } from '../../providers/local/host';
import { temporalClient } from '../../temporal/connect';
import { Agent, Caller, olderGateways } from './agent';
import { freePort } from './ports';
import { until } from './until';

/** This checkout, whose build a world runs unless it is given another. */
export const CURRENT_BUILD = join(__dirname, '../..');
const mainScript = (build: string) => join(build, 'dist/cli/main.js');
export const MAIN = mainScript(CURRENT_BUILD);

/** Faults that last minutes or hours, in seconds. */
const SCALED = {
  listLagMs: 3000,
  unreachableMs: 4000,
  stallMs: 40_000,
  pollMs: 500,
  deleteRetryMs: 1000,
  stuckMs: 3000,
  paceScale: 0.01,
};

type Part = 'temporal' | 'worker' | 'gateway';

/** A real Temporal server, with the built worker and gateway as processes of their own. Only `clouds` are fake. */
export class World {
  readonly dir = mkdtempSync(join(tmpdir(), 'merv-world-'));
  readonly dataDir = join(this.dir, 'data');
  readonly adminKey = 'ma_MARKER-admin-key';
  readonly processes: Partial<Record<'worker' | 'gateway', ChildProcess>> = {};
  /** The built checkout from which `start` runs a worker or a gateway. Change it while they are down to upgrade. */
  build: string;
  url: string;
  temporalAddress: string;
  temporalUi: string;
  env: Record<string, string>;
  /** The admin key, naming no project. */
  admin: Caller;
  temporal;
  private server;
  private ports;

  async open({ env = {}, timings = {}, clouds = [], build = CURRENT_BUILD }) {
    this.build = build;
    const [port, grpc, ui] = [await freePort(), await freePort(), await freePort()];
    mkdirSync(this.dataDir);
    this.ports = { grpc, ui };
    this.url = `http://127.0.0.1:${port}`;
    this.temporalAddress = `127.0.0.1:${grpc}`;
    this.temporalUi = `http://127.0.0.1:${ui}`;
    this.admin = new Caller(this.url, this.adminKey);
    this.temporal = temporalClient({ connectionOptions: { address: this.temporalAddress }, namespace: 'default' });
    this.env = {
      PATH: process.env.PATH,
      HOME: this.dir,
      TEMPORAL_ADDRESS: this.temporalAddress,
      MERV_TEMPORAL_UI: this.temporalUi,
      MERV_DATA_DIR: this.dataDir,
      MERV_PORT: String(port),
      MERV_ADMIN_KEY: this.adminKey,
      MERV_LOCAL_PROVIDER: 'true',
      MERV_LOCAL_NETWORK: process.env.MERV_LOCAL_NETWORK,
      MERV_TIMINGS: Object.entries({ ...SCALED, ...timings })
        .filter(([, value]) => value !== undefined)
        .map((entry) => entry.join('='))
        .join(','),
      ...Object.assign({}, ...clouds.map((cloud) => cloud.env())),
      ...env,
    };
    await this.start('temporal', 'worker', 'gateway');
    return this;
  }

  /** Starts parts that are down. Unless others are left down, it waits until the service is ready. */
  async start(...parts: Part[]) {
    for (const part of parts) {
      if (part === 'temporal') this.server = await startTemporal(this.dataDir, this.ports);
      else this.launch(part);
    }
    await this.server?.ready;
    if (!this.processes.gateway) return;
    const path = this.server && this.processes.worker ? 'readyz' : 'healthz';
    await until(async () => (await fetch(`${this.url}/${path}`)).ok, 100_000).catch(() => {
      throw new Error(`The service did not start: ${this.logs().slice(-2000)}`);
    });
  }

  private launch(part: 'worker' | 'gateway') {
    const log = openSync(join(this.dir, 'service.log'), 'a');
    const args = [mainScript(this.build), part];
    this.processes[part] = spawn(process.execPath, args, { env: this.env, stdio: ['ignore', log, log] });
    closeSync(log);
    if (part !== 'gateway') return;
    if (this.build === CURRENT_BUILD) olderGateways.delete(this.url);
    else olderGateways.add(this.url);
  }

  /** By SIGKILL. */
  async kill(...parts: Part[]) {
    await Promise.all(
      parts.map(async (part) => {
        if (part === 'temporal') {
          await this.server?.stop(0);
          this.server = undefined;
          return;
        }
        const child = this.processes[part];
        delete this.processes[part];
        if (child?.kill('SIGKILL')) await once(child, 'exit');
      }),
    );
  }

  /** A new project, with `local` or else `cloud` enabled. */
  async agent({ rules = {}, cloud = undefined, ...configuration }: Record<string, unknown> = {}) {
    const { project_id, api_key } = await this.admin.call('project.create', { name: 'test' });
    const agent = new Agent(this, api_key, project_id);
    await agent.operator.call('project.update', rules);
    const credentials = cloud?.provider === 'modal' ? undefined : cloud?.credentials();
    const provider = { provider: cloud?.provider ?? 'local', credentials, settings: cloud?.settings(), enabled: true };
    await agent.operator.call('provider.configure', { ...provider, ...configuration });
    return agent;
  }

  /** All that the worker and the gateway have logged. */
  logs() {
    return readFileSync(join(this.dir, 'service.log'), 'utf8');
  }

  /** Every history as text, with its payloads decoded. `query` narrows them, as in Temporal UI. */
  async histories(query?: string) {
    let text = '';
    for await (const { workflowId, runId } of this.temporal.workflow.list({ query })) {
      text += decoded(await this.temporal.workflow.getHandle(workflowId, runId).fetchHistory());
    }
    return text;
  }

  /** The folder of a `local` machine, for `killHost`, `rebootHost` and their like. */
  machineDir(sandbox_uid: string) {
    return this.machineDirs().find((dir) => dir.includes(sandbox_uid.slice('sbx_'.length)));
  }

  machineDirs() {
    const folder = join(this.dataDir, 'machines');
    return existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
  }

  async stop() {
    await this.kill('gateway', 'worker', 'temporal');
    await this.temporal.connection.close();
    await Promise.all(this.machineDirs().map(removeHost));
    rmSync(this.dir, { recursive: true, force: true });
  }
}

export function decoded(value): string {
  if (ArrayBuffer.isView(value)) return Buffer.from(value as Uint8Array).toString();
  return value && typeof value === 'object' ? Object.values(value).map(decoded).join('\n') : String(value);
}

/** Options: `env`, `timings` (see `Timings`), `clouds` (started fakes) and `build` (another built checkout). */
export async function startWorld(options = {}) {
  const world = new World();
  return world.open(options).catch(async (error) => {
    await world.stop();
    throw error;
  });
}
