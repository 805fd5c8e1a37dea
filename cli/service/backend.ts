import { setFlagsFromString } from 'node:v8';
import pino from 'pino';
import type { Backend } from '../../api/services';
import type { Settings } from '../../contract/settings';
import { Keys } from '../../machine/ssh/keys';
import { Pool } from '../../machine/ssh/pool';
import { Catalog } from '../../providers/catalog';
import { Clouds } from '../../providers/clouds';
import { Store } from '../../store';
import { type TemporalTarget, temporalClient } from '../../temporal/connect';
import { Workflows } from '../../temporal/workflows';

/** No code should log these fields. The logger masks them all the same, in case some code does. */
const SECRET_FIELDS = [
  'api_key',
  'authorization',
  'credentials',
  'env',
  'private_key',
  'secret',
  'value',
  'webhook_secret',
];

export interface OpenBackend extends Backend {
  close(): Promise<void>;
}

/** Where memory is plentiful V8 lets a heap reach four times what is live, which for many leases is mostly garbage. */
export function limitHeapGrowth(): void {
  setFlagsFromString('--heap-growing-percent=40');
}

/** Opens everything that a gateway or a worker needs. Temporal need not be up yet. */
export async function openBackend(settings: Settings, temporal: TemporalTarget): Promise<OpenBackend> {
  limitHeapGrowth();
  const redact = SECRET_FIELDS.flatMap((field) => [field, `*.${field}`]);
  const destination = pino.destination({ fd: 2, sync: true }).on('error', () => {});
  const log = pino({ level: settings.logLevel, redact, timestamp: pino.stdTimeFunctions.isoTime }, destination);
  const store = await Store.open(settings);
  const keys = new Keys(settings.masterKey);
  const pool = new Pool(keys);
  const client = temporalClient(temporal);
  const clouds = new Clouds(settings, log);
  return {
    settings,
    store,
    keys,
    pool,
    clouds,
    catalog: new Catalog(clouds, settings.timings.paceScale),
    workflows: new Workflows(client, store, settings),
    log,
    async close() {
      pool.close();
      await Promise.all([store.close(), client.connection.close()]);
    },
  };
}
