import assert from 'node:assert';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import pLimit from 'p-limit';
import { DEFAULT_SWEEP_SECONDS } from '../../contract/settings';
import { Store } from '../../store';
import { Workflows } from '../../temporal/workflows';
import { leaseSearchAttributes } from '../../workflows/messages';
import { copyAsRunning, sweepOver } from '../support/copied-fleet';
import { until } from '../support/until';
import { report, shown, timed } from './report';
import type { Service } from './service';
import { scaled } from './size';

const LEASES = scaled(100_000);
const MASTER_KEY = 'master-key-of-this-benchmark';
const OPEN_RUNS = scaled(3000);

/**
 * The sweep's work on the store is measured at full size, on copied rows. Those have no workflows, so Temporal's list
 * is timed apart, on fewer runs that no worker takes, and scaled up. A cloud's own list is left out.
 */
export async function largeFleetSweep(service: Service) {
  await service.start({ MERV_MASTER_KEY: MASTER_KEY });
  const [{ sandbox_uid }] = await service.rent(1);
  const real = await Store.open({ dataDir: service.dataDir, masterKey: MASTER_KEY });
  service.undo.push(() => real.close());
  const row = await real.db.selectFrom('leases').selectAll().where('id', '=', sandbox_uid).executeTakeFirstOrThrow();

  const typedSearchAttributes = leaseSearchAttributes(JSON.parse(row.state));
  await pLimit(8).map(Array(OPEN_RUNS).keys(), (n) =>
    service.temporal.workflow.start('leaseWorkflow', {
      workflowId: `run-${n}`,
      taskQueue: 'unserved',
      typedSearchAttributes,
    }),
  );
  const listOpenLeases = () => new Workflows(service.temporal, real, {}).listOpenLeases();
  await until(async () => (await listOpenLeases()).size === OPEN_RUNS + 1);
  const listMs = await timed(listOpenLeases);
  report.note(`Temporal lists ${OPEN_RUNS} open runs in ${shown(listMs)} ms`);

  // The copies get a database of their own, where the service's sweep cannot take them for dead leases.
  const store = await Store.open({ dataDir: `${service.dir}/copies`, masterKey: MASTER_KEY });
  service.undo.push(() => store.close());
  const account = store.accounts.identify('local', {}, {});
  await store.accounts.save(account);
  await store.db
    .insertInto('leases')
    .values({ ...row, account_id: account.id, status: 'terminated' })
    .execute();
  const copies = await copyAsRunning(store, sandbox_uid, LEASES);
  const workflows = { listOpenLeases: async () => new Set(copies.map(({ id }) => id)) };
  const { resumeLeases, sweepAccount } = sweepOver(store, workflows, copies);

  const stalls = monitorEventLoopDelay();
  stalls.enable();
  const resumeMs = await timed(async () => assert.deepEqual(await resumeLeases(), []));
  const straysMs = await timed(async () => assert.deepEqual((await sweepAccount(account.id)).deleting, []));
  stalls.disable();
  report.note(
    `${LEASES} rows: ${shown(resumeMs)} ms to look for dead leases, ${shown(straysMs)} ms for stray machines`,
  );
  report.note(`the longest that it held the event loop: ${shown(stalls.max / 1e6)} ms`);
  const sweepMs = resumeMs + straysMs + (listMs * LEASES) / OPEN_RUNS;
  report.atMost(`seconds for a sweep of ${LEASES} leases`, sweepMs / 1000, DEFAULT_SWEEP_SECONDS);
}
