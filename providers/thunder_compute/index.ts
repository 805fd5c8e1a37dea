import { ApiKey } from '../kit/fields';
import { fromInventory } from '../kit/inventory';
import type { ProviderDefinition } from '../provider';
import { ThunderApi } from './api';
import { Settings } from './config';
import { createInventory } from './inventory';
import { launch } from './launch';
import { listOffers } from './offers';

export const thunderCompute: ProviderDefinition<ApiKey, Settings> = {
  name: 'thunder_compute',
  title: 'Thunder Compute',
  aliases: ['thunder'],
  credentials: ApiKey,
  settings: Settings,
  runsBootScript: false,
  idempotentCreate: false,
  listsLag: true,

  connect(config) {
    const api = new ThunderApi(config);
    return {
      ...fromInventory(createInventory(api, config)),
      verify: () => api.verify(),
      offers: (diskGb) => listOffers(api, diskGb),
      create: (order) => launch(api, config.settings, order),
    };
  },
};
