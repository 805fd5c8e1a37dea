import { dockerWithNvidiaGpus } from '../kit/images';
import { fromInventory } from '../kit/inventory';
import type { ProviderDefinition } from '../provider';
import { VerdaApi } from './api';
import { Credentials, Settings } from './config';
import { createInventory } from './inventory';
import { launch } from './launch';
import { listOffers } from './offers';

export const verda: ProviderDefinition<Credentials, Settings> = {
  name: 'verda',
  title: 'Verda',
  aliases: ['datacrunch'],
  credentials: Credentials,
  settings: Settings,
  runsBootScript: true,
  idempotentCreate: false,
  listsLag: true,
  images: dockerWithNvidiaGpus,

  connect(config) {
    const api = new VerdaApi(config);
    return {
      ...fromInventory(createInventory(api, config)),
      verify: () => api.verify(),
      offers: (diskGb) => listOffers(api, 'on_demand', diskGb),
      spotOffers: (diskGb) => listOffers(api, 'spot', diskGb),
      create: (order) => launch(api, config.settings, order),
    };
  },
};
