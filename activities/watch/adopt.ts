/** Records the jobs that `merv_run` has started on a machine, of which the service knows only by their receipts. */

import { setTimeout as sleep } from 'node:timers/promises';
import { newId } from '../../contract/ids';
import type { LeaseState } from '../../contract/lease-state';
import { maskSecrets, secretSpellings } from '../../machine/runner/mask';
import type { Receipt } from '../../machine/runner/receipt';
import { Runner } from '../../machine/runner/runner';
import type { Lease } from '../../store/records/leases';
import { connectToMachine, type Dependencies } from '../dependencies';

/** How long `adoptLaunches` waits. A machine that does not answer must not hold up its release. */
const ANSWER_TIMEOUT_MS = 3000;

/**
 * Asks the machine now for running `merv_run` jobs that are not recorded yet, and records them. The watch does the same,
 * but it is away for a while after its worker has died, and a release cannot wait for it.
 */
export async function adoptLaunches(deps: Dependencies, lease: Lease, { alsoEnded = false } = {}): Promise<void> {
  const runner = new Runner(connectToMachine(deps, lease));
  const answer = runner.open(ANSWER_TIMEOUT_MS).catch(() => []);
  const receipts = await Promise.race([answer, sleep(ANSWER_TIMEOUT_MS, [], { ref: false })]);
  const wanted = receipts.filter(({ phase }) => phase === 'running' || alsoEnded);
  await adoptNew(deps, lease.id, runner, wanted);
}

/** Records those of the receipts that are of new launches, unless it is too late for that. */
export async function adoptNew(deps: Dependencies, uid: string, runner: Runner, receipts: Receipt[]): Promise<void> {
  const { store, log } = deps;
  const unrecorded: Receipt[] = [];
  for (const receipt of receipts) {
    const isLaunch = receipt.kind === 'merv_run' && receipt.phase !== 'absent';
    if (isLaunch && !(await store.jobs.findByLabel(uid, receipt.label))) unrecorded.push(receipt);
  }
  if (unrecorded.length === 0) return;
  const launches = await Promise.all(
    unrecorded.map(async (receipt) => ({
      ...receipt,
      command: receipt.command ?? (await runner.command(receipt.label)),
    })),
  );

  const { project_id, state } = await store.leases.get(uid);
  // Once the lease has stopped its jobs, nothing would ever end one that was recorded now.
  if (state.status !== 'running' && state.phase !== 'stopping_jobs') return;
  const [experiment_id = null] = state.experiments;
  const secrets = await inheritableSecrets(deps, state);
  const spellings = secretSpellings(secrets);
  for (const { label, command, startedAt } of launches) {
    const job = await store.jobs.adopt(
      {
        id: newId('job'),
        project_id,
        sandbox_uid: uid,
        experiment_id,
        kind: 'merv_run',
        label,
        name: label,
        command: maskSecrets(Buffer.from(command), spellings).toString(),
        spec: {},
        secrets: secrets.length ? Object.fromEntries(secrets.entries()) : undefined,
      },
      startedAt,
    );
    log.info({ sandbox_uid: uid, job_id: job.id }, 'launch adopted');
  }
}

/**
 * The secret values that a `merv_run` job may have inherited from the job that started it. That job may have ended, so
 * this takes the current value of every secret ever used on the machine. It may also hold a value that has since been
 * replaced, so this takes what the unfinished jobs hold too.
 */
async function inheritableSecrets({ store }: Dependencies, lease: LeaseState): Promise<string[]> {
  const unfinishedJobs = await store.jobs.listUnfinished(lease);
  const held = unfinishedJobs.flatMap((job) => Object.values(store.jobSecrets.unsealSecrets(job)));
  const names = await store.jobSecrets.listNames(lease.sandbox_uid);
  const current = await Promise.all([...names].map((name) => store.secrets.open(lease.project_id, name)));
  return [...new Set([...held, ...current.filter((value) => value !== undefined)])];
}
