import { ApiKey } from '../kit/fields';
import { fromInventory } from '../kit/inventory';
import type { ProviderDefinition } from '../provider';
import { openApi } from './api';
import { Settings } from './config';
import { createInventory } from './inventory';
import { launch } from './launch';
import { openOffers } from './offers';

export const runpod: ProviderDefinition<ApiKey, Settings> = {
  name: 'runpod',
  title: 'RunPod',
  credentials: ApiKey,
  settings: Settings,
  runsBootScript: true,
  idempotentCreate: false,
  listsLag: true,
  images: () => 'per_machine',

  connect(config) {
    const api = openApi(config);
    const inventory = createInventory(api, config);
    return {
      ...fromInventory(inventory),
      // RunPod has no call for checking a key.
      verify: async () => {
        await inventory.listMachines();
      },
      offers: openOffers(api, config.settings),
      create: (order) => launch(api, config.settings, order),
    };
  },
};
