import { ApiKey } from '../kit/fields';
import { dockerWithNvidiaGpus } from '../kit/images';
import { fromInventory } from '../kit/inventory';
import { isNamedSpot, pickNamedSpot } from '../kit/spot';
import type { ProviderDefinition } from '../provider';
import { HyperstackApi } from './api';
import { Settings } from './config';
import { createInventory } from './inventory';
import { launch } from './launch';
import { listOffers } from './offers';

export const hyperstack: ProviderDefinition<ApiKey, Settings> = {
  name: 'hyperstack',
  title: 'Hyperstack',
  credentials: ApiKey,
  settings: Settings,
  runsBootScript: true,
  idempotentCreate: false,
  listsLag: true,
  images: dockerWithNvidiaGpus,

  connect(config) {
    const api = new HyperstackApi(config);
    return {
      ...fromInventory(createInventory(api, config)),
      verify: () => api.verify(),
      offers: async () => (await listOffers(api)).filter((offer) => !isNamedSpot(offer)),
      spotOffers: async () => pickNamedSpot(await listOffers(api)),
      create: (order) => launch(api, config.settings, order),
    };
  },
};
