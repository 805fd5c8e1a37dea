import pino from 'pino';
import { resumeActivities } from '../../activities/reconcile/resume';
import { strayActivities } from '../../activities/reconcile/strays';
import { newId } from '../../contract/ids';
import { DEFAULT_TIMINGS } from '../../contract/settings';
import { Keys } from '../../machine/ssh/keys';
import type { Store } from '../../store';

const ROWS_AT_ONCE = 500;

/** Adds `count` running leases with a day to go, as copies of the row of `uid`. Gives their ids and machines' names. */
export async function copyAsRunning(store: Store, uid: string, count: number) {
  const keys = new Keys('master key');
  const row = await store.db.selectFrom('leases').selectAll().where('id', '=', uid).executeTakeFirstOrThrow();
  const state = JSON.parse(row.state);
  const copies = Array.from({ length: count }, () => newId('sbx')).map((id) => ({ id, name: keys.machineName(id) }));
  for (let start = 0; start < count; start += ROWS_AT_ONCE) {
    const rows = copies.slice(start, start + ROWS_AT_ONCE).map(({ id, name }) => ({
      ...row,
      id,
      status: 'running' as const,
      revision: 1,
      terminated_at: null,
      committed_until: Date.now() + 86_400_000,
      state: JSON.stringify({ ...state, sandbox_uid: id, status: 'running', order: { ...state.order, name } }),
    }));
    await store.db.insertInto('leases').values(rows).execute();
  }
  return copies;
}

/** The sweep's own steps over such copies. They have no machines, so the cloud is one that lists `machines`. */
export function sweepOver(store: Store, workflows, machines: { name: string }[], destroy = async (_machine) => {}) {
  const deps = {
    store,
    workflows,
    keys: new Keys('master key'),
    clouds: { connect: () => ({ list: async () => machines.map(({ name }) => ({ name, id: name })), destroy }) },
    settings: { timings: DEFAULT_TIMINGS },
    log: pino({ level: 'silent' }),
  };
  return { ...resumeActivities(deps), ...strayActivities(deps) };
}
