import { ApiKey } from '../kit/fields';
import { fromInventory } from '../kit/inventory';
import type { ProviderDefinition } from '../provider';
import { LambdaApi } from './api';
import { Settings } from './config';
import { createInventory } from './inventory';
import { launch } from './launch';
import { listOffers } from './offers';

export const lambdaLabs: ProviderDefinition<ApiKey, Settings> = {
  name: 'lambda_labs',
  title: 'Lambda',
  aliases: ['lambda'],
  credentials: ApiKey,
  settings: Settings,
  runsBootScript: true,
  idempotentCreate: false,
  listsLag: true,
  images: () => 'per_job',

  connect(config) {
    const api = new LambdaApi(config);
    return {
      ...fromInventory(createInventory(api, config)),
      verify: () => api.verify(),
      offers: () => listOffers(api),
      create: (order) => launch(api, config.settings, order),
    };
  },
};
