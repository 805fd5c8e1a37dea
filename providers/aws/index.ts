import { dockerWithNvidiaGpus } from '../kit/images';
import { MACHINE_NAME_PREFIX } from '../kit/sdk/machines';
import { type ProviderDefinition, ProviderError } from '../provider';
import { openApi } from './api';
import { areTemporary, type Config, Credentials, Settings, TEMPORARY_KEYS_REFUSED } from './config';
import { launch } from './launch';
import { Machines } from './machines';
import { openCatalog } from './offers';
import { describeNotice } from './spot';

function requireLastingKeys({ credentials }: Config): void {
  if (areTemporary(credentials)) throw new ProviderError('denied', TEMPORARY_KEYS_REFUSED);
}

export const aws: ProviderDefinition<Config['credentials'], Settings> = {
  name: 'aws',
  title: 'Amazon EC2',
  aliases: ['ec2'],
  credentials: Credentials,
  settings: Settings,
  runsBootScript: true,
  idempotentCreate: true,
  listsLag: true,
  images: dockerWithNvidiaGpus,
  // Each order asks that a power-off terminate the machine, which ends its whole bill.
  backstop: { by: 'timer' },

  connect(config) {
    const { settings } = config;
    const api = openApi(config);
    const machines = new Machines(api, config);
    return {
      async verify() {
        requireLastingKeys(config);
        await Promise.all(settings.regions.map((region) => machines.instancesNamed(region, MACHINE_NAME_PREFIX)));
        // The price list is another service, with a permission of its own.
        const query = { ServiceCode: 'AmazonEC2', MaxResults: 1 };
        await api.prices((pricing, options) => pricing.getProducts(query, options));
      },
      ...openCatalog(api, config, machines),
      spotNotice: describeNotice(config.baseUrl),
      async create(order) {
        requireLastingKeys(config);
        return launch(api, settings, order);
      },
      inspect: (ref) => machines.inspect(ref),
      destroy: (ref) => machines.destroy(ref),
      list: (prefix) => machines.list(prefix),
    };
  },
};
