import type { Settings } from '../contract/settings';
import type { Keys } from '../machine/ssh/keys';
import type { Pool } from '../machine/ssh/pool';
import type { Catalog } from '../providers/catalog';
import type { Clouds } from '../providers/clouds';
import type { Store } from '../store';
import type { Project } from '../store/records/projects';
import type { Workflows } from '../temporal/workflows';

/** What an operation works with. A gateway has all of it, and so can a worker. */
export interface ServiceContext {
  settings: Settings;
  store: Store;
  workflows: Workflows;
  catalog: Catalog;
  clouds: Clouds;
  pool: Pool;
  keys: Keys;
}

/** Most operations act for one project, and find nothing that belongs to another. */
export interface ProjectContext extends ServiceContext {
  project: Project;
}

/** How long an operation may wait for news. A wait that ends early is no error: it gives what is known by then. */
export interface Wait {
  /** In epoch milliseconds. */
  until: number;
  signal?: AbortSignal;
}

/**
 * A request that is safe to repeat. Its other fields are stored as a fingerprint under the key, so do not rename one
 * or give one a new default: the repeat of a call from before that change would be refused as a conflict.
 */
export interface Repeatable {
  idempotency_key?: string;
}
