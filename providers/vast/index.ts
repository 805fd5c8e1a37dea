import { ApiKey } from '../kit/fields';
import { fromInventory } from '../kit/inventory';
import type { ProviderDefinition } from '../provider';
import { VastApi } from './api';
import { Settings } from './config';
import { createInventory } from './inventory';
import { openLauncher } from './launch';
import { openOffers } from './offers';

export const vast: ProviderDefinition<ApiKey, Settings> = {
  name: 'vast',
  title: 'Vast.ai',
  aliases: ['vastai'],
  notice: "A host's owner can read what runs on it. Only verified data centres are rented unless you change Trust.",
  credentials: ApiKey,
  settings: Settings,
  runsBootScript: true,
  idempotentCreate: false,
  listsLag: true,
  backstop: { by: 'deadline_file' },
  images: () => 'per_machine',

  connect(config) {
    const api = new VastApi(config);
    const inventory = createInventory(api, config);
    return {
      ...fromInventory(inventory),
      ...openOffers(api, config.settings),
      // A search needs no key, so it would prove nothing.
      verify: async () => {
        await inventory.listMachines();
      },
      create: openLauncher(api, config.settings),
    };
  },
};
