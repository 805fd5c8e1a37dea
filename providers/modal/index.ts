import { nullIfRefused } from '../kit/sdk/replies';
import { beforeOrder, type ProviderDefinition } from '../provider';
import { ALREADY_EXISTS, openApi } from './api';
import { type Config, Credentials, Settings } from './config';
import { LONGEST_LIFE_SECONDS, openLauncher } from './launch';
import { SIZES, toOffer } from './offers';
import { openRates } from './rates';
import { Sandboxes } from './sandboxes';

export const modal: ProviderDefinition<Config['credentials'], Settings> = {
  name: 'modal',
  title: 'Modal',
  credentials: Credentials,
  credentialVariables: { token_id: 'MERV_MODAL_TOKEN_ID', token_secret: 'MERV_MODAL_TOKEN_SECRET' },
  settings: Settings,
  runsBootScript: true,
  // A name is unique among running sandboxes, but Modal does not say that a queued one holds its name.
  idempotentCreate: false,
  listsLag: true,
  images: () => 'per_machine',
  backstop: { by: 'deadline_file', longestLifeSeconds: LONGEST_LIFE_SECONDS },

  connect(config) {
    const { settings } = config;
    const api = openApi(config);
    const prepareLaunch = openLauncher(api, settings);
    const readRates = openRates(api);
    const sandboxes = new Sandboxes(api, settings);
    return {
      async verify() {
        await sandboxes.findApp();
        // A missing app and a missing environment are refused alike, so the environment needs a call of its own.
        if (settings.environment) await api.read((client) => client.getImageBuilderVersion(settings.environment));
      },

      async offers() {
        const rates = await readRates();
        return SIZES.map((size) => toOffer(size, rates));
      },

      async create(order) {
        const request = await beforeOrder(() => prepareLaunch(order));
        // The SDK's public `create` blocks for up to 21 minutes before it gives an id.
        const call = api.create(({ cpClient }) => cpClient.sandboxCreate(request));
        const created = await nullIfRefused([ALREADY_EXISTS], call);
        // With no id, the sandbox of an earlier try is found by its name.
        return created?.sandboxId || null;
      },

      inspect: (ref) => sandboxes.inspect(ref),
      destroy: (ref) => sandboxes.destroy(ref),
      list: (prefix) => sandboxes.list(prefix),
    };
  },
};
