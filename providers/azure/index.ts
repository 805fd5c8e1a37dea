import { dockerWithNvidiaGpus } from '../kit/images';
import { METADATA_ORIGIN } from '../kit/spot';
import { beforeOrder, type ProviderDefinition } from '../provider';
import { openApi } from './api';
import { type Config, Credentials, Settings } from './config';
import { prepareLaunch } from './launch';
import { Machines } from './machines';
import { openCatalog } from './offers';
import { Deallocations, FURTHEST_STOP_SECONDS } from './stops';

export const azure: ProviderDefinition<Config['credentials'], Settings> = {
  name: 'azure',
  title: 'Microsoft Azure',
  credentials: Credentials,
  settings: Settings,
  runsBootScript: true,
  idempotentCreate: true,
  listsLag: true,
  images: dockerWithNvidiaGpus,
  backstop: { by: 'scheduled_stop', furthestAheadSeconds: FURTHEST_STOP_SECONDS, leavesBilling: 'disk and address' },

  connect(config) {
    const api = openApi(config);
    const machines = new Machines(api, config.settings);
    return {
      async verify() {
        // A token alone does not prove access to the subscription.
        await api.resources(({ resourceGroups }) => resourceGroups.list({ top: 1 }).byPage().next());
      },

      ...openCatalog(api, config),
      spotNotice: {
        url: `${config.baseUrl ?? METADATA_ORIGIN}/metadata/scheduledevents?api-version=2020-07-01`,
        header: 'Metadata: true',
        // A machine that is in no scale set or availability set is shown only its own events.
        pattern: '"EventType" *: *"Preempt"',
        seconds: 30,
      },

      async create(order) {
        const { name } = order.ref;
        // A second PUT could rent nothing more, but Azure may refuse one while the first is under way.
        const existsAlready = await beforeOrder(() => machines.find(name));
        if (existsAlready) return name;
        const machine = await beforeOrder(() => prepareLaunch(api, config, order));
        await api.compute(({ virtualMachines }) => virtualMachines.createOrUpdate(name, name, machine).submitted());
        return name;
      },

      inspect: (ref) => machines.inspect(ref),
      destroy: (ref) => machines.destroy(ref),
      list: (prefix) => machines.list(prefix),
      scheduledStops: new Deallocations(api, machines),
    };
  },
};
