import type { Dependencies } from '../activities/dependencies';
import type { Gate } from './dispatch/gate';
import type { Links } from './http/links';
import type { Metrics } from './http/metrics';

/** What a gateway shares with a worker in the same process. */
export type Backend = Dependencies;

export interface Services extends Backend {
  gate: Gate;
  links: Links;
  metrics: Metrics;
}
