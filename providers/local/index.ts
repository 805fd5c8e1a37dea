import { readdirSync, realpathSync } from 'node:fs';
import { availableParallelism, totalmem } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { measureDisk } from '../../contract/disk-space';
import { type Provider, type ProviderConfig, type ProviderDefinition, ProviderError } from '../provider';
import { bootHost, hostState, removeHost } from './host';
import { ifPresent } from './life';
import { requireWorkingHost } from './probe';

const USER = 'merv';

const Settings = z.strictObject({
  price_usd_per_hour: z.number().min(0).default(0).describe('What a machine counts as costing, to try spend limits.'),
});

function throwAsOutage(error: Error): never {
  throw error instanceof ProviderError ? error : new ProviderError('unavailable', error.message);
}

function connect({
  dataDir,
  settings,
  sharesHostNetwork,
}: ProviderConfig<unknown, z.infer<typeof Settings>>): Provider {
  const network = { hasOwnNetwork: !sharesHostNetwork };
  const machinesDir = join(dataDir, 'machines');
  const machineDir = (name: string) => {
    if (!/^[a-z0-9][a-z0-9-]*$/.test(name)) throw new ProviderError('invalid', `"${name}" is not a machine's name.`);
    return join(machinesDir, name);
  };
  return {
    verify: () => requireWorkingHost(network),

    async offers() {
      await requireWorkingHost(network);
      return [
        {
          provider: 'local',
          instance_type: 'local',
          region: 'local',
          gpu: null,
          gpu_count: 0,
          gpu_memory: null,
          cpu: availableParallelism(),
          memory: Math.floor(totalmem() / 2 ** 20),
          disk_gb: null,
          price_usd_per_hour: settings.price_usd_per_hour,
          available: true,
        },
      ];
    },

    async create({ ref, bootScript }) {
      await requireWorkingHost(network);
      if ((await measureDisk(dataDir)).level === 'full') {
        throw new ProviderError('no_capacity', "The data folder's disk is full, but for its reserve. Make room.");
      }
      const address = { host: '127.0.0.1', port: 0, user: USER };
      const hide = ifPresent(() => realpathSync(dataDir));
      await bootHost({ dir: machineDir(ref.name), ...address, ...network, hide, script: bootScript(USER) }).catch(
        throwAsOutage,
      );
      return ref.name;
    },

    async inspect({ name: id }) {
      const seen = await hostState(machineDir(id)).catch(throwAsOutage);
      if (seen.state === 'absent') return { state: 'gone' };
      if (seen.state === 'dead') return { state: 'ended', id, detail: 'Its processes are dead.' };
      if (seen.state === 'starting') return { state: 'starting', id };
      return { state: 'up', id, ssh: { host: seen.host, port: seen.port, user: seen.user } };
    },

    async destroy({ name }) {
      await removeHost(machineDir(name)).catch(throwAsOutage);
    },

    async list(prefix) {
      const names = ifPresent(() => readdirSync(machinesDir)) ?? [];
      return names
        .filter((name) => name.startsWith(prefix))
        .map((name) => ({ name, id: name, region: 'local', publicKey: '' }));
    },
  };
}

/** Machines made of Linux namespaces on the service's own computer, each with an sshd on a loopback port. */
export const local: ProviderDefinition<Record<string, never>, z.infer<typeof Settings>> = {
  name: 'local',
  title: 'This computer',
  notice: "Its machines share this host's kernel, cores and memory.",
  credentials: z.strictObject({}),
  settings: Settings,
  runsOnServiceHost: true,
  noDefaultDailyLimit: true,
  // A free machine would always be the cheapest, and is rarely the one that was meant.
  selectedOnlyByName: true,
  runsBootScript: true,
  idempotentCreate: true,
  listsLag: false,
  bootsAtOnce: true,
  connect,
};
