import { ApiKey } from '../kit/fields';
import { fromInventory } from '../kit/inventory';
import type { ProviderDefinition } from '../provider';
import { VoltageParkApi } from './api';
import { Settings } from './config';
import { createInventory } from './inventory';
import { launch } from './launch';
import { listOffers } from './offers';

export const voltagePark: ProviderDefinition<ApiKey, Settings> = {
  name: 'voltage_park',
  title: 'Voltage Park',
  credentials: ApiKey,
  settings: Settings,
  runsBootScript: true,
  idempotentCreate: false,
  listsLag: true,

  connect(config) {
    const api = new VoltageParkApi(config);
    return {
      ...fromInventory(createInventory(api, config)),
      verify: () => api.verify(),
      offers: () => listOffers(api, config.settings),
      create: (order) => launch(api, config.settings, order),
    };
  },
};
