import { randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import { Server, ServerCredentials, status } from '@grpc/grpc-js';
import { FakeCloud, type Op } from './cloud';
import { readGuestFile } from './guest';
import { service } from './modal-wire';

const GPU_TYPES = ['T4', 'L4', 'A10G', 'L40S', 'A100', 'A100-40GB', 'A100-80GB', 'H100', 'H200', 'B200'];
const RESULT = { success: 1, failure: 2, terminated: 3, timeout: 4 };
const CREATE_IF_MISSING = 1;
const OPS = {
  SandboxCreate: 'create',
  SandboxTerminate: 'delete',
  ImageGetOrCreate: 'part',
  WorkspaceBillingRates: 'offers',
};
const START_OF_SSHD = /^.*\/sshd -D .*$/m;

const hourly = (gpuUsd, cores, gib) => 3600 * (gpuUsd + cores * 0.00003942 + gib * 0.00000672);
const newId = (kind) => `${kind}-${randomBytes(11).toString('hex')}`;
const refuse = (code, details) => Object.assign(new Error(details), { code, details });
const quoted = (word) => `'${word.replaceAll("'", `'\\''`)}'`;

/** Modal's gRPC API, with the backend that runs GPU sandboxes. */
export class FakeModal extends FakeCloud {
  readonly provider = 'modal';
  readonly offer = { instance_type: 'L4', region: null, gpu: 'L4', price_usd_per_hour: hourly(0.000222, 2, 16) };
  readonly bigOffer = { instance_type: 'H100:8', price_usd_per_hour: hourly(8 * 0.001097, 32, 256) };
  readonly environments = ['main', 'research'];
  readonly apps = [];
  readonly images = [];
  /** The workspace's dollars an hour. The keys without `_sandbox` are the lower rates of functions. */
  rates: Record<string, string> = {
    gpu_hour_cost_l4: '0.7992',
    gpu_hour_cost_h100: '3.9492',
    cpu_hour_cost: '0.04716',
    cpu_hour_cost_sandbox: '0.141912',
    mem_gib_hour_cost: '0.007992',
    mem_gib_hour_cost_sandbox: '0.024192',
  };
  /** With no capacity, a sandbox is queued, and shows as having waited for this long already. */
  queuedSeconds = 3600;
  /** New images are built once this resolves, and fail if it gives a reason. */
  build: Promise<string | undefined> = Promise.resolve(undefined);
  /** Whether Modal refuses to terminate a sandbox that has ended is not known. */
  refuseSecondTerminate = false;
  private readonly grpc = new Server();
  private readonly lifetimes = [];
  private lastCreatedAt = 0;

  credentials(account = 'main') {
    return { token_id: `ak-${Buffer.from(account).toString('hex')}`, token_secret: this.secret(account) };
  }

  override settings() {
    return {};
  }

  /** The service takes Modal's credentials from its environment. */
  override env(account = 'main') {
    const { token_id, token_secret } = this.credentials(account);
    return { ...super.env(), MERV_MODAL_TOKEN_ID: token_id, MERV_MODAL_TOKEN_SECRET: token_secret };
  }

  addStranger(name: string, account = 'main') {
    const { appId } = this.AppGetOrCreate(
      { appName: 'merv-sandboxes', objectCreationType: CREATE_IF_MISSING },
      account,
    );
    return this.add({ id: newId('sb'), name, account, appId, tags: [], ports: [], createdAt: this.now() });
  }

  /** A sandbox has no stopped state. The nearest thing is that its main process dies. */
  override async powerOff(machine) {
    machine.result ??= { status: RESULT.failure, exitcode: 137 };
    await super.powerOff(machine);
  }

  override async remove(machine) {
    machine.result ??= { status: RESULT.terminated };
    await super.remove(machine);
  }

  /** A sandbox ends with its main process, which keeps the real time. */
  protected override endIfDue(machine) {
    const exited = readGuestFile(machine, 'exit-code');
    if (!exited) return;
    machine.result ??= { status: exited === '0' ? RESULT.success : RESULT.failure, exitcode: Number(exited) };
    this.remove(machine);
  }

  override async stop() {
    this.grpc.forceShutdown();
    for (const timer of this.lifetimes) clearTimeout(timer);
    await super.stop();
  }

  protected classify(rpc: string): Op {
    return OPS[rpc] ?? (rpc.startsWith('Sandbox') ? 'read' : 'other');
  }

  protected answer(): never {
    throw new Error('Modal speaks only gRPC.');
  }

  protected refusal(): never {
    return this.answer();
  }

  protected override async listen() {
    const handler = (rpc) => (call, respond) =>
      this.handle(rpc, call).then(
        (reply) => (respond ? respond(null, reply) : call.write(reply, () => call.end())),
        (error) => (respond ? respond(error) : call.emit('error', error)),
      );
    this.grpc.addService(service, Object.fromEntries(Object.keys(service).map((rpc) => [rpc, handler(rpc)])));
    const bind = promisify(this.grpc.bindAsync.bind(this.grpc));
    return `http://127.0.0.1:${await bind('127.0.0.1:0', ServerCredentials.createInsecure())}`;
  }

  private async handle(rpc, { request, metadata }) {
    const headers = metadata.getMap();
    const body = JSON.stringify(request);
    const call = { op: this.classify(rpc), method: rpc, path: service[rpc].path, body, at: Date.now() };
    this.calls.push(call);
    await this.beforeCall?.(call);

    const fault = this.takeFault(call.op);
    if (fault === 'hang') return new Promise(() => {});
    if (fault === 'echo') throw refuse(status.INVALID_ARGUMENT, `Bad request: ${Object.values(headers)} ${body}`);
    if (fault === '429') throw refuse(status.RESOURCE_EXHAUSTED, 'Rate limit exceeded.');
    const code = { reset: status.UNAVAILABLE, 500: status.INTERNAL, 401: status.UNAUTHENTICATED }[fault];
    if (code) throw refuse(code, 'Scripted fault');

    const secret = headers['x-modal-token-secret'];
    const account = this.findAccount(secret);
    const isPair = account && headers['x-modal-token-id'] === this.credentials(secret.split('-').at(-1)).token_id;
    if (!isPair || (rpc !== 'AuthTokenGet' && !headers['x-modal-auth-token'])) {
      throw refuse(status.UNAUTHENTICATED, 'Token ID or secret is invalid.');
    }
    const reply = await this[rpc](request, account);
    Object.assign(call, { reply: JSON.stringify(reply) });
    if (fault === 'hang-after') return new Promise(() => {});
    if (fault) throw refuse(fault === 'drop' ? status.UNAVAILABLE : status.INTERNAL, 'Scripted fault');
    return reply;
  }

  /** Epoch seconds, never the same twice: lists are paged by them. */
  private now() {
    this.lastCreatedAt = Math.max(Date.now() / 1000, this.lastCreatedAt + 0.001);
    return this.lastCreatedAt;
  }

  private environment(name) {
    if (name && !this.environments.includes(name)) throw refuse(status.NOT_FOUND, `Environment '${name}' not found`);
    return name || 'main';
  }

  private sandbox(id, account) {
    const machine = this.visible(account).find((each) => each.id === id);
    if (!machine) throw refuse(status.NOT_FOUND, `Sandbox ${id} not found`);
    return machine;
  }

  protected AuthTokenGet() {
    const claims = Buffer.from(JSON.stringify({ exp: Math.floor(Date.now() / 1000) + 1200 })).toString('base64url');
    return { token: `e30.${claims}.${randomBytes(32).toString('hex')}` };
  }

  protected AppGetOrCreate({ appName, environmentName = '', objectCreationType = 0 }, account) {
    const key = `${account}/${this.environment(environmentName)}/${appName}`;
    if (objectCreationType === CREATE_IF_MISSING && !this.apps.some((app) => app.key === key)) {
      this.apps.push({ key, account, appId: newId('ap') });
    }
    const app = this.apps.find((each) => each.key === key);
    if (!app) throw refuse(status.NOT_FOUND, `App '${appName}' not found`);
    return app;
  }

  protected EnvironmentGetOrCreate({ deploymentName }) {
    const metadata = { name: this.environment(deploymentName), settings: { imageBuilderVersion: '2025.06' } };
    return { environmentId: newId('en'), metadata };
  }

  protected ImageGetOrCreate({ image: layer, builderVersion }, account) {
    if (!builderVersion) throw refuse(status.INVALID_ARGUMENT, 'No builder version');
    const base = this.images.find((each) => each.imageId === layer.baseImages[0]?.imageId);
    const dockerfile = [base?.dockerfile ?? [], ...layer.dockerfileCommands].flat().join('\n');
    const known = this.images.find((each) => each.account === account && each.dockerfile === dockerfile);
    if (known) return known;
    const image = { imageId: newId('im'), account, dockerfile, result: undefined };
    const done = this.build.then((exception) => {
      image.result = { status: exception ? RESULT.failure : RESULT.success, exception };
    });
    this.images.push(Object.assign(image, { done }));
    return { imageId: image.imageId };
  }

  protected async ImageJoinStreaming({ imageId }) {
    const image = this.images.find((each) => each.imageId === imageId);
    await image.done;
    return { result: image.result };
  }

  protected SandboxCreate({ appId, definition, tags }, account) {
    const { name, imageId, entrypointArgs, timeoutSecs, resources, openPorts } = definition;
    const image = this.images.find((each) => each.imageId === imageId && each.account === account);
    const { gpuType, count } = resources.gpuConfig ?? {};
    if (!this.apps.some((app) => app.appId === appId && app.account === account)) {
      throw refuse(status.NOT_FOUND, 'App not found');
    }
    if (image?.result?.status !== RESULT.success) throw refuse(status.FAILED_PRECONDITION, 'The image is not built.');
    if (!timeoutSecs || timeoutSecs > 86_400) throw refuse(status.INVALID_ARGUMENT, 'Timeout must be up to 86400s.');
    if (count && !GPU_TYPES.includes(gpuType)) throw refuse(status.INVALID_ARGUMENT, `Unknown GPU type ${gpuType}`);
    if (this.machines.some((each) => each.appId === appId && each.name === name && !each.result)) {
      throw refuse(status.ALREADY_EXISTS, `Sandbox '${name}' already exists`);
    }
    if (this.refuseCreates === 'quota') throw refuse(status.RESOURCE_EXHAUSTED, 'Workspace spend limit reached.');

    // The machine behind a sandbox starts an sshd of its own, once the command has come to the line that would.
    const command = entrypointArgs.map((word) => quoted(word.replace(START_OF_SSHD, ': >/run/serves'))).join(' ');
    const script = `{ ${command}; echo $? >/var/lib/exit-code; } &
until [ -e /run/serves ] || [ -e /var/lib/exit-code ]; do sleep 0.01; done`;
    const stays =
      image.dockerfile.includes('openssh-server') && entrypointArgs.some((word) => START_OF_SSHD.test(word));
    const queued = this.refuseCreates === 'no_capacity';
    const machine = this.add({
      id: newId('sb'),
      name,
      account,
      appId,
      tags,
      definition,
      image,
      queued,
      ports: openPorts?.ports ?? [],
      createdAt: this.now() - (queued ? this.queuedSeconds : 0),
      boot: stays && !queued ? { user: 'root', script } : undefined,
    });
    const end = (how) => {
      machine.result ??= { status: how };
      return this.remove(machine);
    };
    if (!stays) end(RESULT.success);
    this.lifetimes.push(setTimeout(() => end(RESULT.timeout), timeoutSecs * 1000).unref());
    return { sandboxId: machine.id };
  }

  /** A queued sandbox is not found, which is the less helpful of the two things that Modal may do. */
  protected SandboxGetFromName({ sandboxName, ...query }, account) {
    const { appId } = this.AppGetOrCreate(query, account);
    const running = this.visible(account).filter((each) => each.appId === appId && !each.result && !each.queued);
    return { sandboxId: this.sandbox(running.find((each) => each.name === sandboxName)?.id, account).id };
  }

  protected SandboxList({ appId, beforeTimestamp, includeFinished, tags }, account) {
    if (beforeTimestamp && this.failLaterPages) throw refuse(status.INTERNAL, 'Scripted fault');
    const has = (machine, tag) => machine.tags.some((it) => it.tagName === tag.tagName && it.tagValue === tag.tagValue);
    const sandboxes = this.visible(account)
      .filter((each) => each.appId === appId && (includeFinished || !each.result))
      .filter((each) => tags.every((tag) => has(each, tag)) && (!beforeTimestamp || each.createdAt < beforeTimestamp))
      .sort((a, b) => b.createdAt - a.createdAt)
      .slice(0, this.pageSize);
    return { sandboxes: sandboxes.map(({ id, name, createdAt, tags }) => ({ id, name, createdAt, tags })) };
  }

  protected WorkspaceBillingRates() {
    return { rates: this.rates };
  }

  /** With no `timeout`, Modal may hold the call for as long as the sandbox is queued. */
  protected SandboxGetTaskId({ sandboxId, timeout }, account) {
    const { queued, result } = this.sandbox(sandboxId, account);
    if (queued && !result && !timeout) return new Promise(() => {});
    return { taskId: queued ? '' : sandboxId.replace('sb', 'ta'), taskResult: result };
  }

  protected SandboxGetTunnels({ sandboxId }, account) {
    const { state, queued, ports, host, port } = this.sandbox(sandboxId, account);
    if (state !== 'running' || queued) return { result: { status: RESULT.timeout } };
    const tunnels = ports.map((each) => ({
      host: '127.0.0.1',
      port: 443,
      containerPort: each.port,
      ...(each.unencrypted && { unencryptedHost: host, unencryptedPort: port }),
    }));
    return { result: { status: RESULT.success }, tunnels };
  }

  protected SandboxWait({ sandboxId }, account) {
    return { result: this.sandbox(sandboxId, account).result };
  }

  protected async SandboxTerminate({ sandboxId }, account) {
    const machine = this.sandbox(sandboxId, account);
    if (machine.result && this.refuseSecondTerminate) throw refuse(status.FAILED_PRECONDITION, 'Already finished');
    if (!this.ignoreDeletes) await this.remove(machine);
    return {};
  }
}
