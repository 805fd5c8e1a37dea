import { posix } from 'node:path';
import { cancellationSignal } from '@temporalio/activity';
import { isKept } from '../../contract/files';
import { isOpen, outcomeFromReceipt } from '../../contract/job';
import { isLive, leaseWorkdir } from '../../contract/lease';
import type { Runner } from '../../machine/runner/runner';
import { type Ending, type JobRow, parseSpec } from '../../store/records/jobs';
import type { Lease } from '../../store/records/leases';
import { connectToMachine, type Dependencies } from '../dependencies';
import { restoreOntoMachine } from '../save/restore';
import { isFinal, retryWhileProgressing, TransferStalled } from '../save/retry';

// A trial's folder on its machine. A checkpoint is restored beside it, and the job itself moves that into place as it
// starts. So a launch that is repeated can never touch the folder of an attempt that is already running.

const REMOVAL_MS = 10_000;

/** Where the job's checkpoint waits for it. Undefined if it starts with an empty folder. */
export function restoredFolder(job: JobRow): string | undefined {
  const { outputs, checkpointId } = parseSpec(job);
  return checkpointId && `${outputs}.${job.id}`;
}

/** Puts a job's checkpoint on its machine, if it has one and has not started. Gives the job's ending if it cannot start. */
export async function restoreCheckpoint(
  deps: Dependencies,
  lease: Lease,
  runner: Runner,
  job: JobRow,
): Promise<Ending | undefined> {
  const { store } = deps;
  const folder = restoredFolder(job);
  if (!folder || (await runner.status(job.label)).phase !== 'absent') return undefined;
  const cannotStart = (why: string): Ending => ({
    ...outcomeFromReceipt('launch_failed', null),
    detail: `Its checkpoint could not be restored. ${why}`,
    finished_at: Date.now(),
  });
  const source = await store.files.find(parseSpec(job).checkpointId ?? '');
  if (!source || !isKept(source)) return cannotStart('It is no longer kept.');

  const workdir = leaseWorkdir(lease.state);
  const path = posix.relative(workdir, folder);
  const unwanted = new AbortController();
  const finished = new AbortController();
  const interruption = awaitInterruption(deps, job, finished.signal).then((cause) => {
    if (cause) unwanted.abort();
    return cause;
  });
  try {
    const stopped = AbortSignal.any([unwanted.signal, cancellationSignal()]);
    await retryWhileProgressing(deps, { id: job.id, sandbox_uid: lease.id }, stopped, (machine, signal, onProgress) =>
      restoreOntoMachine(store, machine, { source, workdir, path, signal, onProgress }),
    );
    return undefined;
  } catch (error) {
    // A stall is the machine's fault or ours, and says nothing against the trial or its checkpoint.
    if (error instanceof TransferStalled) return { ...cannotStart(error.message), ...outcomeFromReceipt('lost', null) };
    if (isFinal(error)) return cannotStart(error.message);
    const cause = unwanted.signal.aborted && (await interruption);
    if (!cause) throw error;
    await store.transfers.end(job);
    return { ...outcomeFromReceipt(cause, null), detail: null, finished_at: Date.now() };
  } finally {
    finished.abort();
  }
}

/** Never throws. It gives nothing if `signal` aborts first, or the store does not answer. */
function awaitInterruption(
  { store }: Dependencies,
  job: JobRow,
  signal: AbortSignal,
): Promise<'cancel' | 'lease_ended' | undefined> {
  const findCause = async (): Promise<'cancel' | 'lease_ended' | undefined> => {
    const current = await store.jobs.get(job.id);
    if (current.cancel_asked) return 'cancel';
    return isOpen(current) && isLive(await store.leases.get(job.sandbox_uid)) ? undefined : 'lease_ended';
  };
  const hasCause = (cause: unknown): boolean => cause !== undefined;
  return store.changes.waitFor([job.id, job.sandbox_uid], findCause, hasCause, { signal }).catch(() => undefined);
}

/** For a folder that was saved whole. If this fails, the folder only takes up room until its machine goes. */
export async function removeTrialFolder(deps: Dependencies, lease: Lease, folder: string): Promise<void> {
  await connectToMachine(deps, lease)
    .call('trial', ['remove', folder], { timeoutMs: REMOVAL_MS })
    .catch(() => {});
}
