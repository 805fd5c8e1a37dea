import type { Logger } from 'pino';
import type { Settings } from '../contract/settings';
import type { Keys } from '../machine/ssh/keys';
import type { Machine, Pool } from '../machine/ssh/pool';
import type { Catalog } from '../providers/catalog';
import type { Clouds } from '../providers/clouds';
import type { Store } from '../store';
import type { Lease } from '../store/records/leases';
import type { Workflows } from '../temporal/workflows';

export interface Dependencies {
  settings: Settings;
  store: Store;
  keys: Keys;
  pool: Pool;
  clouds: Clouds;
  catalog: Catalog;
  workflows: Workflows;
  log: Logger;
}

export function connectToMachine({ pool }: Dependencies, { id, access }: Lease): Machine {
  if (!access?.home) throw new Error(`${id} has not been set up.`);
  return pool.machine(id, access);
}
