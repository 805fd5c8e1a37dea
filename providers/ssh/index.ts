import type { MachineRef } from '../../contract/machine';
import type { Offer } from '../../contract/offer';
import { gpuModel } from '../kit/gpu';
import { type Provider, type ProviderDefinition, ProviderError } from '../provider';
import { Credentials, type Host, Settings } from './config';
import { type HostReport, leaseArguments, NotReached, runHostScript } from './remote';

const LONGEST_GPU_NAME = 80;

const parseCount = (text = ''): number | null => (/^\d{1,12}$/.test(text.trim()) ? Number(text) : null);

/** A host that has never answered has no `hardware`, and is offered with its name and price alone. */
function toOffer({ name, price_usd_per_hour }: Host, hardware: HostReport | undefined, available: boolean): Offer {
  const gpus = hardware?.all('gpu');
  const [model, gpuMemory] = gpus?.[0]?.split(',') ?? [];
  return {
    provider: 'ssh',
    instance_type: name,
    // The region is what a machine's reference keeps of its offer, so it names the host.
    region: name,
    gpu: model ? gpuModel(model.slice(0, LONGEST_GPU_NAME)) : null,
    gpu_count: gpus?.length ?? null,
    gpu_memory: parseCount(gpuMemory),
    cpu: parseCount(hardware?.first('cpu')),
    memory: parseCount(hardware?.first('memory')),
    disk_gb: parseCount(hardware?.first('disk')),
    price_usd_per_hour,
    available,
    images: hardware?.first('docker') ? 'per_job' : null,
  };
}

function requireFit(host: Host, report: HostReport): void {
  const reason = report.first('unfit');
  if (reason) throw new ProviderError('invalid', `${host.name} cannot be lent: ${reason}.`);
}

const isHostOff = (error: unknown): boolean => error instanceof NotReached && error.kind === 'unavailable';

function connect({ private_key }: Credentials, { hosts }: Settings): Provider {
  /** Kept so that a host that is off still passes the filters of a request that waits for it. */
  const lastKnownHardware = new Map<Host, HostReport>();

  function findHost({ region }: MachineRef): Host {
    const host = hosts.find(({ name }) => name === region);
    if (!host) throw new ProviderError('invalid', `No host is named ${region}.`);
    return host;
  }

  const survey = (host: Host): Promise<HostReport> => runHostScript(host, private_key, ['survey']);

  const runForLease = (verb: string, ref: MachineRef, ...more: string[]): Promise<HostReport> =>
    runHostScript(findHost(ref), private_key, [verb, ...leaseArguments(ref.name), ...more]);

  return {
    /** A host may be off, as long as one is on and none that answers is set up wrongly. */
    async verify(warn) {
      if (hosts.length === 0) throw new ProviderError('invalid', 'settings.hosts names no host.');
      const results = await Promise.allSettled(hosts.map(async (host) => requireFit(host, await survey(host))));
      const errors = results.filter((result) => result.status === 'rejected').map((result) => result.reason);
      const setupError = errors.find((error) => !isHostOff(error));
      if (setupError) throw setupError;
      const areAllOff = errors.length === hosts.length;
      if (areAllOff) throw errors[0];
      const silent = hosts.filter((_, index) => results[index]?.status === 'rejected').map(({ name }) => name);
      if (silent.length > 0) warn?.(`These hosts did not answer: ${silent.join(', ')}.`);
    },

    offers: () =>
      Promise.all(
        hosts.map(async (host) => {
          const report = await survey(host).catch(() => undefined);
          if (report?.first('cpu') !== undefined) lastKnownHardware.set(host, report);
          return toOffer(host, lastKnownHardware.get(host), report?.first('state') === 'free');
        }),
      ),

    async create({ ref }) {
      const host = findHost(ref);
      const keyWithoutComment = ref.publicKey.split(' ', 2).join(' ');
      const report = await runForLease('claim', ref, keyWithoutComment).catch((error: unknown) => {
        throw error instanceof NotReached ? new ProviderError('no_capacity', error.message) : error;
      });
      requireFit(host, report);
      const state = report.first('state');
      if (state === 'taken') throw new ProviderError('no_capacity', `${host.name} is held by another lease.`);
      if (state !== 'up') throw new ProviderError('unavailable', `${host.name} did not confirm the claim.`);
      return ref.name;
    },

    async inspect(ref) {
      const { name, host, port, user, host_public_key: hostKey } = findHost(ref);
      const state = (await runForLease('inspect', ref)).first('state');
      if (state === 'up') return { state, id: ref.name, ssh: { host, port, user, hostKey } };
      if (state === 'ended') return { state, id: ref.name, detail: `${name} no longer lets the lease in.` };
      if (state === 'gone') return { state };
      throw new ProviderError('unavailable', `${name} gave an answer that cannot be read.`);
    },

    async destroy(ref) {
      await runForLease('release', ref);
    },

    /** A host that is off must not keep the sweep from the others. */
    async list(prefix) {
      const found = new Map<string, MachineRef>();
      await Promise.allSettled(
        hosts.map(async (host) => {
          const report = await survey(host);
          for (const name of report.all('lease')) {
            if (name.startsWith(prefix)) found.set(name, { name, id: name, region: host.name, publicKey: '' });
          }
        }),
      );
      return [...found.values()];
    },
  };
}

/** The owner's own machines, each lent to one lease at a time. */
export const ssh: ProviderDefinition<Credentials, Settings> = {
  name: 'ssh',
  title: 'Your own machines',
  credentials: Credentials,
  settings: Settings,
  runsBootScript: false,
  idempotentCreate: true,
  listsLag: false,
  borrowed: true,
  connect: ({ credentials, settings }) => connect(credentials, settings),
};
