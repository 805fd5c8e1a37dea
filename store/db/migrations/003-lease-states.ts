import type { EndReason, LeaseStatus } from '../../../contract/lease';
import type { LeaseBasics, LeaseState, OrderState } from '../../../contract/lease-state';
import type { Results } from '../../../contract/saving';
import type { Plan, Retained, SearchProgress } from '../../../contract/unattended';
import type { Migration } from './migration';

/** The row of `meta` that is there while Temporal may still have open lease runs from before this format. */
export const HAND_OVER_DUE = 'lease_hand_over_due';

const BATCH_ROWS = 500;

/** A lease's state as format 2 stored it, in its row and in its workflow's history: one record for every status. */
export interface FlatLeaseState extends Omit<LeaseBasics, 'plan' | 'search'> {
  status: LeaseStatus;
  phase: string;
  end_reason: EndReason | null;
  free: boolean;
  ordered_at: number | null;
  expires_at: number | null;
  backstop_at: number | null;
  ending_at: number | null;
  hurry_at: number | null;
  terminated_at: number | null;
  write_off_asked: boolean;
  gpus_seen: number | null;
  workdir: string | null;
  checklist: string[] | null;
  unreachable_at?: number | null;
  deleting_at?: number;
  plan?: Plan;
  tries?: SearchProgress;
  retained?: Retained;
}

export function upgradeLeaseState(flat: FlatLeaseState): LeaseState {
  const { sandbox_uid, project_id, revision, requested_at, updated_at, detail, experiments, time_limit, offer } = flat;
  const { status, phase, ordered_at, expires_at, backstop_at, workdir, gpus_seen } = flat;
  const order: OrderState = { ...flat.order, deleting_since: flat.deleting_at };
  const basics: LeaseBasics = {
    ...{ sandbox_uid, project_id, revision, requested_at, updated_at, detail, experiments, time_limit, offer, order },
    plan: flat.plan ?? {},
    search: flat.tries,
    withdrawn: flat.withdrawn,
  };
  const term = ordered_at === null || expires_at === null ? null : { ordered_at, expires_at, backstop_at };
  const machine = workdir === null ? null : { workdir, gpus_seen, unreachable_since: flat.unreachable_at ?? null };
  const ending = {
    reason: flat.end_reason,
    began_at: flat.ending_at,
    hurry_at: flat.hurry_at,
    write_off_asked: flat.write_off_asked,
    free: flat.free,
    rescue: false,
  };
  const byStatus = {
    provisioning: {},
    running: { machine, checklist: flat.checklist },
    cleanup_pending: { machine, ending },
    terminated: { machine, ending, terminated_at: flat.terminated_at },
  };
  // The flat record kept to the union's rules, though its type did not say so.
  return { ...basics, status, phase, term, ...byStatus[status] } as LeaseState;
}

export const upgradeResults = ({ retained }: FlatLeaseState): Results | undefined =>
  retained && { retained, rescued_artifact_id: null, losses: null };

/** Format 3: a lease's state is a union by status, and its results have a column. The first worker then hands the open workflows over. */
export const leaseStates: Migration = async ({ runSql, tx }) => {
  await runSql('alter table leases add column results text');
  let lastId = '';
  for (;;) {
    const later = tx.selectFrom('leases').select(['id', 'state']).where('id', '>', lastId);
    const rows = await later.orderBy('id').limit(BATCH_ROWS).execute();
    if (rows.length === 0) break;
    for (const row of rows) {
      const flat: FlatLeaseState = JSON.parse(row.state);
      const columns = { state: JSON.stringify(upgradeLeaseState(flat)), results: JSON.stringify(upgradeResults(flat)) };
      await tx.updateTable('leases').set(columns).where('id', '=', row.id).execute();
      lastId = row.id;
    }
  }
  const hadLeases = lastId !== '';
  if (hadLeases) await tx.insertInto('meta').values({ name: HAND_OVER_DUE, value: 'true' }).execute();
};
