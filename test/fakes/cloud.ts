import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { getRequestListener } from '@hono/node-server';
import { bootHost, killHost } from '../../providers/local/host';
import { freePort } from '../support/ports';

/** `create` is the one call that rents the machine, `delete` the one that ends it, `read` any get or list of machines. */
export type Op = 'create' | 'delete' | 'read' | 'offers' | 'part' | 'other';

/**
 * - `reset`, `500`, `401`, `429` (with Retry-After and an HTML body): the call has no effect.
 * - `drop`, `500-after`: it takes effect, and then the reply is lost or is a 500.
 * - `hang`: no effect and no reply. `hang-after`: it takes effect, and no reply comes.
 * - `echo`: no effect, and a 400 in the vendor's error shape whose message repeats the request and its credentials.
 */
export type Fault = 'reset' | '500' | '401' | '429' | 'drop' | '500-after' | 'hang' | 'hang-after' | 'echo';

const CLOCK_TICK_MS = 200;
let machinesMade = 0;

/** A loopback address for the nth machine. The process's id keeps test files that run side by side apart. */
const loopbackAddress = (n: number) => `127.${1 + (process.pid % 250)}.${Math.floor(n / 128)}.${1 + (n % 128)}`;

const neverAnswer = () => new Promise<Response>(() => {});

/**
 * What every fake cloud shares: its own books, its scripted faults, and real machines behind it.
 * A vendor's fake extends it with that vendor's wire format, written from the vendor's facts.
 */
export abstract class FakeCloud {
  abstract readonly provider: string;
  /** A GPU offer that is in stock, as the adapter should report it. */
  abstract readonly offer: { instance_type: string; region: string | null; gpu: string; price_usd_per_hour: number };
  /** An offer of 8 GPUs, to check that a price is the whole machine's. */
  abstract readonly bigOffer: { instance_type: string; price_usd_per_hour: number };
  /** What `provider.configure` takes to act as `account`. Every secret in it contains `secret(account)`. */
  abstract credentials(account?: string);
  /** Serves one request. */
  protected abstract answer(request: Request): Response | Promise<Response>;
  protected abstract classify(method: string, url: URL, body: string): Op;
  /** A refusal in the vendor's own error shape. */
  protected abstract refusal(status: 400 | 401 | 500, message: string): Response;

  url = '';
  sshPort = 0;
  /** Every machine ever made: `{id, account, name, state: booting | running | stopped | deleted, host, ...}`. */
  readonly machines = [];
  /** Whatever else was made for a machine and must not outlive it: `{kind, id, account, name, ...}`. */
  readonly parts = [];
  /** Every call: `{op, method, path, body, at, status, reply}`. */
  readonly calls = [];
  /** Keys that no longer work, such as `main` or `main+2`. */
  readonly revoked = new Set();

  /** Creates are refused the way the vendor refuses them. */
  refuseCreates: 'no_capacity' | 'quota' | null = null;
  /** Deletes answer with success and delete nothing. */
  ignoreDeletes = false;
  /** Machines stay `booting` until `finishBoots`. Deletes are refused meanwhile where the vendor may do so. */
  holdBoots = false;
  /** A new machine is missing from gets and lists for this long. */
  lagMs = 0;
  /** Lists are cut into pages of at most this size, where the vendor pages. */
  pageSize = 2;
  /** Every page of a list but the first answers with a 500. */
  failLaterPages = false;
  /** False keeps books only, with no sshd behind them. */
  realMachines = true;
  /** Lets a test change the cloud between two calls of one operation. The call waits for it. */
  beforeCall?: (call) => unknown;
  /** The cloud's clock, and that of its machines' timers, is this far ahead. */
  clockAheadMs = 0;
  /** Runs on each new machine ahead of its user data, to make it differ from a sound one. */
  image = '';

  private clock;
  private faults = [];
  private server;
  private readonly boots = new Set<Promise<unknown>>();
  private readonly dir = mkdtempSync(join(tmpdir(), 'merv-cloud-'));

  async start() {
    this.sshPort = await freePort();
    this.url = await this.listen();
    this.clock = setInterval(() => {
      const running = this.machines.filter((machine) => machine.state === 'running');
      for (const machine of running) this.endIfDue(machine, Date.now() + this.clockAheadMs);
    }, CLOCK_TICK_MS).unref();
    return this;
  }

  /** Ends a running machine the way this cloud would at `now`, with no call from the service. */
  protected endIfDue(_machine, _now: number) {}

  async stop() {
    clearInterval(this.clock);
    this.server?.closeAllConnections();
    this.server?.close();
    await Promise.allSettled(this.boots);
    for (const machine of this.machines) await this.remove(machine);
    rmSync(this.dir, { recursive: true, force: true });
  }

  secret(account = 'main') {
    return `MARKER-secret-${account}`;
  }

  /** The account that a presented secret belongs to. `main+2` is a second key of the account `main`. */
  protected findAccount(presented: string | null | undefined) {
    const [, key] = /MARKER-secret-([\w+]+)/.exec(presented ?? '') ?? [];
    const isValid = key !== undefined && key !== 'wrong' && !this.revoked.has(key);
    return isValid ? key.split('+')[0] : undefined;
  }

  /** What `provider.configure` takes as settings. */
  settings(): Record<string, unknown> {
    return { ssh_port: this.sshPort };
  }

  /** The environment variables that point the service at this fake. */
  env(): Record<string, string> {
    return { [`MERV_${this.provider.toUpperCase()}_BASE_URL`]: this.url };
  }

  /** Lets `callsToPass` calls of that kind through, and makes the next `times` meet the fault. */
  fail(op: Op | 'all', fault: Fault, times = Number.POSITIVE_INFINITY, callsToPass = 0) {
    this.faults.push({ op, fault, times, callsToPass });
  }

  /** Ends every scripted fault and refusal. */
  recover() {
    this.faults = [];
    Object.assign(this, { refuseCreates: null, ignoreDeletes: false, failLaterPages: false, lagMs: 0 });
    Object.assign(this, { clockAheadMs: 0, image: '' });
  }

  /** Back to an empty cloud with no faults and no real machines, for the next test. */
  async reset() {
    this.recover();
    this.revoked.clear();
    Object.assign(this, { holdBoots: false, realMachines: false, beforeCall: undefined });
    for (const machine of this.live()) await this.remove(machine);
    for (const list of [this.machines, this.parts, this.calls]) list.length = 0;
  }

  live() {
    return this.machines.filter((machine) => machine.state !== 'deleted');
  }

  /** The names of everything that still exists. */
  holdings() {
    return [...this.live(), ...this.parts].map((thing) => thing.name);
  }

  /** The machines that an account's gets and lists can show, deleted ones included. */
  protected visible(account: string) {
    return this.machines.filter((machine) => machine.account === account && Date.now() >= machine.visibleAt);
  }

  /** Puts a machine on the books and boots it. `boot` is `{user, script?, authorizedKeys?}`. */
  add(fields: { id: string; name: string; account?: string; boot?; [vendorField: string]: unknown }) {
    const n = ++machinesMade;
    const machine = {
      account: 'main',
      state: 'booting',
      host: loopbackAddress(n),
      port: this.sshPort,
      dir: join(this.dir, String(n)),
      visibleAt: Date.now() + this.lagMs,
      ...fields,
    };
    this.machines.push(machine);
    if (!this.holdBoots) this.boot(machine);
    return machine;
  }

  /** Plants a machine that the service did not make, as the vendor would show it. */
  abstract addStranger(name: string, account?: string);

  finishBoots() {
    this.holdBoots = false;
    for (const machine of this.machines) if (machine.state === 'booting' && !machine.booted) this.boot(machine);
  }

  async powerOff(machine) {
    await this.halt(machine, 'stopped');
  }

  /** Deletes a machine, but none of its parts. */
  async remove(machine) {
    await this.halt(machine, 'deleted');
  }

  /** Takes a spot machine back at once, the way the vendor does. Set `machine.hasNotice` to give notice first. */
  async preempt(machine) {
    if (!machine.isSpot) throw new Error(`${machine.name} was not ordered as spot.`);
    await this.remove(machine);
  }

  /** What the vendor's metadata service tells a machine about itself. */
  protected answerMachine(_request: Request, _machine): Response {
    return new Response(null, { status: 404 });
  }

  private async halt(machine, state) {
    machine.state = state;
    await machine.booted;
    if (machine.booted) await killHost(machine.dir);
  }

  private boot(machine) {
    if (!this.realMachines || !machine.boot) {
      machine.state = 'running';
      return;
    }
    const script = this.image + (machine.boot.script ?? '');
    machine.booted = bootHost({
      dir: machine.dir,
      host: machine.host,
      port: machine.port,
      ...machine.boot,
      script,
    }).then(() => {
      if (machine.state === 'booting') machine.state = 'running';
    });
    this.boots.add(machine.booted);
  }

  /** The fault, if any, that the next call of this kind meets. */
  protected takeFault(op: Op): Fault | undefined {
    const entry = this.faults.find((each) => (each.op === op || each.op === 'all') && each.times > 0);
    if (!entry) return undefined;
    if (entry.callsToPass > 0) {
      entry.callsToPass--;
      return undefined;
    }
    entry.times--;
    return entry.fault;
  }

  /** Starts serving, and gives the base URL. */
  protected async listen(server = createServer(), scheme = 'http'): Promise<string> {
    this.server = server;
    // Only a scripted fault drops a connection, however long a busy test keeps the server waiting.
    server.keepAliveTimeout = 0;
    server.on(
      'request',
      getRequestListener((request, { incoming }) => this.serve(request, incoming.socket), {
        overrideGlobalObjects: false,
      }),
    );
    await new Promise((resolve) => server.listen(0, '127.0.0.1', () => resolve(null)));
    return `${scheme}://127.0.0.1:${this.server.address().port}`;
  }

  private async serve(request: Request, socket) {
    const url = new URL(request.url);
    const body = await request.text();
    // A real metadata service knows a machine by its network. Here they all share one, so each names itself.
    const [, lease] = /^merv-sandboxes\/sbx_(\w+)/.exec(request.headers.get('user-agent') ?? '') ?? [];
    const asker = lease && this.machines.findLast(({ name }) => name.includes(lease));
    if (asker) {
      asker.askedForNotice = true;
      return this.answerMachine(request, asker);
    }

    const op = this.classify(request.method, url, body);
    const call = { op, method: request.method, path: url.pathname + url.search, body, at: Date.now() };
    this.calls.push(call);
    await this.beforeCall?.(call);

    const fault = this.takeFault(op);
    if (fault === 'hang') return neverAnswer();
    if (fault === 'reset') return dropConnection(socket);
    if (fault === '500' || fault === '401') return this.refusal(Number(fault) as 401 | 500, 'Scripted fault');
    if (fault === 'echo') return this.refusal(400, `Bad request: ${[...request.headers.values()].join(' ')} ${body}`);
    if (fault === '429') {
      const headers = { 'retry-after': '1', 'content-type': 'text/html' };
      return new Response('<html>Too many requests</html>', { status: 429, headers });
    }

    const { method, headers } = request;
    const response = await this.answer(new Request(url, { method, headers, body: body || undefined }));
    Object.assign(call, { status: response.status, reply: await response.clone().text() });
    // The remaining faults strike after the call has taken effect.
    if (fault === 'hang-after') return neverAnswer();
    if (fault === '500-after') return this.refusal(500, 'Scripted fault');
    if (fault === 'drop') return dropConnection(socket);
    return response;
  }
}

function dropConnection(socket) {
  socket.destroy();
  return new Response(null);
}
