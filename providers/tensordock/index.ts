import { ApiKey } from '../kit/fields';
import { fromInventory } from '../kit/inventory';
import type { ProviderDefinition } from '../provider';
import { TensorDockApi } from './api';
import { Settings } from './config';
import { createInventory } from './inventory';
import { launch } from './launch';
import { listOffers } from './offers';

export const tensordock: ProviderDefinition<ApiKey, Settings> = {
  name: 'tensordock',
  title: 'TensorDock',
  credentials: ApiKey,
  settings: Settings,
  runsBootScript: true,
  idempotentCreate: false,
  listsLag: true,

  connect(config) {
    const api = new TensorDockApi(config);
    const inventory = createInventory(api, config);
    return {
      ...fromInventory(inventory),
      // TensorDock has no call for checking a token, and lists its stock without one.
      verify: async () => {
        await inventory.listMachines();
      },
      offers: (diskGb) => listOffers(api, diskGb),
      create: (order) => launch(api, config.settings, order),
    };
  },
};
