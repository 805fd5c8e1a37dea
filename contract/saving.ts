import type { Retained } from './unattended';

/** All of one machine's transfers together, as its lease's row keeps them for the snapshot. */
export interface Saving {
  done_bytes: number;
  /** Null until every transfer knows its size. */
  total_bytes: number | null;
  /** What holds a transfer up, if anything does. */
  problem: string | null;
}

export const parseSaving = ({ saving }: { saving: string | null }): Saving | null =>
  saving === null ? null : JSON.parse(saving);

/** How often work is saved while it runs, unless `save_every_seconds` says otherwise. */
export const DEFAULT_SAVE_SECONDS = 300;

/** What was kept of a machine's workspace. It names callers' files, so it is kept in the row and in no history. */
export interface Results {
  /** Absent if nothing was to be retained. */
  retained?: Retained;
  rescued_artifact_id: string | null;
  /** Sentences on what was asked for or rescued, and was not kept whole. */
  losses: string | null;
}

export const parseResults = ({ results }: { results: string | null }): Results | null =>
  results === null ? null : JSON.parse(results);
