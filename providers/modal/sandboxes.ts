import type { App } from 'modal';
import type { MachineRef } from '../../contract/machine';
import { allPages, scrub } from '../kit/http';
import { acknowledgedFailures } from '../kit/sdk/machines';
import { nullIfRefused, requireField } from '../kit/sdk/replies';
import { type Inspection, ProviderError } from '../provider';
import { type Api, NOT_FOUND } from './api';
import type { Settings } from './config';
import { EXIT_AT_BACKSTOP, NAME_TAG, SSH_PORT } from './launch';

const TASK_WAIT_SECONDS = 0.5;
const NOT_ENDED = 0;
/** How a sandbox ended, by Modal's status. It is no failure that it was asked to end (3) or its lifetime was over (4). */
const FAILURES: Record<number, string> = {
  1: 'Its main process ended',
  2: 'Its main process failed',
  5: 'It could not start',
  6: 'Modal failed',
  7: 'It was idle',
  8: 'It was evicted for memory',
  9: 'It was evicted for memory',
};

interface SandboxStatus {
  id: string;
  hasEnded: boolean;
  /** Why it ended, if that was a failure. */
  failure?: string;
}

/**
 * Finds, ends and lists an app's sandboxes, through the SDK's internal `cpClient`. The SDK's public methods report a
 * failed sandbox like one that exited with 0.
 */
export class Sandboxes {
  constructor(
    private readonly api: Api,
    private readonly settings: Settings,
  ) {}

  /** Null until the first order has made the app. */
  findApp(): Promise<App | null> {
    const call = this.api.read(({ apps }) => apps.fromName(this.settings.app));
    return nullIfRefused([NOT_FOUND], call);
  }

  async inspect(ref: MachineRef): Promise<Inspection> {
    const id = await this.findId(ref);
    const status = id ? await this.readStatus(id) : null;
    if (!status) return { state: 'gone' };
    if (!status.hasEnded) return this.describeLiving(status.id, ref.name);
    const hasFailureToReport = status.failure && !acknowledgedFailures.has(ref.name);
    if (hasFailureToReport) return { state: 'ended', id: status.id, detail: status.failure };
    return { state: 'gone', id: status.id };
  }

  async destroy(ref: MachineRef): Promise<void> {
    // It is not looked up first, because a sandbox too new to be found may take a termination all the same.
    const sandboxId = await this.findId(ref);
    if (!sandboxId) return;
    const refusal = await this.terminate(sandboxId);
    const status = await this.readStatus(sandboxId);
    if (status?.failure) acknowledgedFailures.add(ref.name);
    // Modal may refuse to end a sandbox twice, so a refusal matters only while the sandbox lives.
    if (refusal && status && !status.hasEnded) throw refusal;
  }

  async list(prefix: string): Promise<MachineRef[]> {
    const refs = new Map<string, MachineRef>();
    for (const sandbox of await this.search()) {
      const name = sandbox.name || sandbox.tags.find((tag) => tag.tagName === NAME_TAG)?.tagValue;
      if (name?.startsWith(prefix)) refs.set(name, { name, region: null, publicKey: '', id: sandbox.id });
    }
    return [...refs.values()];
  }

  /** Gives Modal's refusal if it calls the request invalid, and throws any other failure. */
  private async terminate(sandboxId: string): Promise<ProviderError | undefined> {
    try {
      const call = this.api.terminate(({ cpClient }) => cpClient.sandboxTerminate({ sandboxId }));
      await nullIfRefused([NOT_FOUND], call);
      return undefined;
    } catch (error) {
      if (error instanceof ProviderError && error.kind === 'invalid') return error;
      throw error;
    }
  }

  private async findId({ id, name: sandboxName }: MachineRef): Promise<string | undefined> {
    if (id !== null) return id;
    const query = { appName: this.settings.app, environmentName: this.settings.environment, sandboxName };
    const call = this.api.read(({ cpClient }) => cpClient.sandboxGetFromName(query));
    const running = await nullIfRefused([NOT_FOUND], call);
    if (running?.sandboxId) return running.sandboxId;
    // A sandbox that is queued or has ended is found only by its tag.
    const [newest] = await this.search(sandboxName);
    return newest?.id;
  }

  /** Null if Modal knows no such sandbox. */
  private async readStatus(id: string): Promise<SandboxStatus | null> {
    const call = this.api.read(({ cpClient }) => cpClient.sandboxWait({ sandboxId: id, timeout: 0 }));
    const reply = await nullIfRefused([NOT_FOUND], call);
    if (!reply) return null;
    const { status = NOT_ENDED, exception = '', exitcode = 0 } = reply.result ?? {};
    const reason = scrub(exception) || `exit code ${exitcode}`;
    const failure = exitcode === EXIT_AT_BACKSTOP ? undefined : FAILURES[status];
    return { id, hasEnded: status !== NOT_ENDED, failure: failure && `${failure}: ${reason}` };
  }

  private async describeLiving(id: string, name: string): Promise<Inspection> {
    // With no timeout, Modal may hold the call for as long as the sandbox is queued.
    const query = { sandboxId: id, timeout: TASK_WAIT_SECONDS };
    const { taskId } = await this.api.read(({ cpClient }) => cpClient.sandboxGetTaskId(query));
    if (!taskId) return this.describeQueued(id, name);
    const { tunnels } = await this.api.read(({ cpClient }) =>
      cpClient.sandboxGetTunnels({ sandboxId: id, timeout: 1 }),
    );
    const tunnel = tunnels.find((each) => each.containerPort === SSH_PORT);
    if (!tunnel?.unencryptedHost || !tunnel.unencryptedPort) return { state: 'starting', id };
    return { state: 'up', id, ssh: { host: tunnel.unencryptedHost, port: tunnel.unencryptedPort, user: 'root' } };
  }

  /** Modal never refuses for want of stock. It queues with no end, so a long wait has to stand for no capacity. */
  private async describeQueued(id: string, name: string): Promise<Inspection> {
    const { queue_seconds } = this.settings;
    const createdAt = (await this.search(name)).find((sandbox) => sandbox.id === id)?.createdAt;
    const waitedSeconds = createdAt ? Date.now() / 1000 - createdAt : 0;
    if (waitedSeconds < queue_seconds) return { state: 'starting', id };
    return { state: 'ended', id, noCapacity: true, detail: `Modal found no worker in ${queue_seconds} seconds.` };
  }

  /** The sandboxes that have not ended or, with `name`, all that ever had that name. Newest first. */
  private async search(name?: string) {
    const app = await this.findApp();
    if (!app) return [];
    const query = {
      appId: requireField(app.appId || null, 'app id'),
      environmentName: this.settings.environment,
      tags: name ? [{ tagName: NAME_TAG, tagValue: name }] : [],
      includeFinished: Boolean(name),
    };
    let beforeTimestamp: number | undefined;
    return allPages(async () => {
      const page = await this.api.read(({ cpClient }) => cpClient.sandboxList({ ...query, beforeTimestamp }));
      beforeTimestamp = page.sandboxes.at(-1)?.createdAt;
      return [page.sandboxes, page.sandboxes.length > 0];
    });
  }
}
