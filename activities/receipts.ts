import { setTimeout as sleep } from 'node:timers/promises';
import { newId } from '../contract/ids';
import { isOpen } from '../contract/job';
import type { LeaseState } from '../contract/lease';
import { masked, spellingsOf } from '../machine/mask';
import type { Receipt } from '../machine/receipt';
import { Runner } from '../machine/runner';
import type { JobRow } from '../store/jobs';
import type { Lease } from '../store/leases';
import { receiptSignal } from '../workflows/messages';
import { type Dependencies, machineOf } from './context';
import { shipLogs } from './ship-logs';

/** A machine that does not answer must not hold up its release. */
const LOOK_MS = 3000;

/** Acts on what a machine says of a job: adopts a launch, ships new output, or tells the job's workflow of its end. */
export async function noteReceipt(deps: Dependencies, uid: string, runner: Runner, receipt: Receipt): Promise<void> {
  const { store, workflows } = deps;
  const job = (await store.jobs.byLabel(uid, receipt.label)) ?? (await adopt(deps, uid, runner, receipt));
  if (!job) return;
  if (!isOpen(job)) {
    if (receipt.phase !== 'running') await runner.forget(job.label);
  } else if (receipt.phase === 'running') {
    await shipLogs(store, runner, job, receipt);
  } else {
    await workflows.wakeJob(job, receiptSignal);
  }
}

/** For a moment that cannot wait for the watch, which is away for a while after its worker has died. */
export async function adoptLaunches(deps: Dependencies, lease: Lease): Promise<void> {
  const runner = new Runner(machineOf(deps, lease));
  const receipts = await Promise.race([runner.open(LOOK_MS).catch(() => []), sleep(LOOK_MS, [], { ref: false })]);
  for (const receipt of receipts) {
    if (receipt.phase === 'running' && !(await deps.store.jobs.byLabel(lease.id, receipt.label)))
      await adopt(deps, lease.id, runner, receipt);
  }
}

async function adopt(deps: Dependencies, uid: string, runner: Runner, receipt: Receipt): Promise<JobRow | undefined> {
  const { store, workflows, log } = deps;
  if (receipt.kind !== 'merv_run' || receipt.phase === 'absent') return undefined;
  const { label } = receipt;
  const command = await runner.command(label);
  const { project_id, state } = await store.leases.get(uid);
  // Past this point nothing would close the job.
  if (state.status !== 'running' && state.phase !== 'stopping_jobs') return undefined;
  const [experiment_id = null] = state.experiments;
  const secrets = await inheritable(deps, state);
  const job = await store.jobs.adopt(
    {
      id: newId('job'),
      project_id,
      sandbox_uid: uid,
      experiment_id,
      kind: 'merv_run',
      label,
      name: label,
      command: masked(Buffer.from(command), spellingsOf(secrets)).toString(),
      spec: {},
      secrets: secrets.length ? Object.fromEntries(secrets.entries()) : undefined,
    },
    receipt.startedAt,
  );
  log.info({ sandbox_uid: uid, job_id: job.id }, 'launch adopted');
  if (receipt.phase === 'running') await workflows.follow(job);
  return job;
}

/** The secrets that a launch may have from the job that started it, which may have ended, or hold an older value. */
async function inheritable({ store }: Dependencies, lease: LeaseState): Promise<string[]> {
  const held = (await store.jobs.openOn(lease)).flatMap((job) => Object.values(store.jobs.secretsOf(job)));
  const names = await store.jobs.secretNamesOn(lease.sandbox_uid);
  const current = await Promise.all([...names].map((name) => store.secrets.open(lease.project_id, name)));
  return [...new Set([...held, ...current.filter((value) => value !== undefined)])];
}
