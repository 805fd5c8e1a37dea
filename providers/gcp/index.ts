import { MACHINE_NAME_PREFIX } from '../kit/sdk/machines';
import { METADATA_ORIGIN } from '../kit/spot';
import type { ProviderDefinition } from '../provider';
import { openApi } from './api';
import { type Config, Credentials, Settings } from './config';
import { launch } from './launch';
import { Machines } from './machines';
import { openCatalog } from './offers';

export const gcp: ProviderDefinition<Config['credentials'], Settings> = {
  name: 'gcp',
  title: 'Google Compute Engine',
  aliases: ['gce'],
  credentials: Credentials,
  settings: Settings,
  runsBootScript: true,
  idempotentCreate: true,
  listsLag: true,
  // Google allows a life of 120 days by its own clock. That may be behind ours, so an hour is left spare.
  backstop: { by: 'timer', longestLifeSeconds: 120 * 86_400 - 3600, leavesBilling: 'disk' },

  connect(config) {
    const { settings } = config;
    const api = openApi(config);
    const machines = new Machines(api, config);
    return {
      async verify() {
        await Promise.all(settings.zones.map((zone) => machines.instancesNamed(zone, MACHINE_NAME_PREFIX)));
        // The price list is another API, which a project must enable too.
        await api.skus(1);
      },
      ...openCatalog(api, config),
      spotNotice: {
        url: `${config.baseUrl ?? METADATA_ORIGIN}/computeMetadata/v1/instance/preempted`,
        header: 'Metadata-Flavor: Google',
        pattern: '^TRUE',
        // The machine is told to shut down at the same moment, so it may have less.
        seconds: 30,
      },
      create: (order) => launch(api, settings, order),
      inspect: (ref) => machines.inspect(ref),
      destroy: (ref) => machines.destroy(ref),
      list: (prefix) => machines.list(prefix),
    };
  },
};
