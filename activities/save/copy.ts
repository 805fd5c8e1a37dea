import { cancellationSignal } from '@temporalio/activity';
import { Refusal } from '../../contract/errors';
import { isOpen, type Outcome, outcomeFromReceipt } from '../../contract/job';
import { leaseWorkdir } from '../../contract/lease';
import { type JobRow, parseSpec } from '../../store/records/jobs';
import { connectToMachine, type Dependencies } from '../dependencies';
import { storedOutcome } from '../job/commands';
import { copyOffMachine, copyOntoMachine } from './copy-file';
import { closeIfStoreAllows } from './last-save';
import { discardRestore } from './restore';
import { isFinal, retryWhileProgressing } from './retry';

interface CopyEnd {
  cause: 'exit' | 'cancel';
  /** Null if the file arrived. */
  problem: string | null;
}

const isUnwanted = (job: JobRow): boolean => job.cancel_asked === 1 || !isOpen(job);

export function copyActivities(deps: Dependencies) {
  const { store } = deps;

  async function copyUntilDone(job: JobRow, stopped: AbortSignal): Promise<void> {
    const { objectId = '', path = '' } = parseSpec(job).copy ?? {};
    const workdir = leaseWorkdir((await store.leases.get(job.sandbox_uid)).state);
    const copy = job.kind === 'copy_in' ? copyOntoMachine : copyOffMachine;
    await retryWhileProgressing(
      deps,
      { id: job.id, sandbox_uid: job.sandbox_uid },
      stopped,
      async (machine, signal, onProgress) => {
        const file = await store.files.find(objectId);
        if (!file) throw new Refusal('not_found', 'The storage object is gone.');
        await copy({ store, machine, file, id: job.id, workdir, path, signal, onProgress });
      },
    );
  }

  /** Copies until the file has arrived, cannot arrive, or is no longer wanted. */
  async function copyWhileWanted(job: JobRow): Promise<CopyEnd> {
    const unwanted = new AbortController();
    const finished = new AbortController();
    const stopIfUnwanted = (row: JobRow): void => {
      if (isUnwanted(row)) unwanted.abort();
    };
    stopIfUnwanted(job);
    store.changes
      .waitFor([job.id], () => store.jobs.get(job.id), isUnwanted, { signal: finished.signal })
      .then(stopIfUnwanted, () => {});
    try {
      await copyUntilDone(job, AbortSignal.any([unwanted.signal, cancellationSignal()]));
      return { cause: 'exit', problem: null };
    } catch (error) {
      if (isFinal(error)) return { cause: 'exit', problem: error.message };
      if (!unwanted.signal.aborted) throw error;
      await store.transfers.end(job);
      return { cause: 'cancel', problem: 'The copy was cancelled.' };
    } finally {
      finished.abort();
    }
  }

  /** What had arrived of a copy that will not go on only takes up the machine's disk. */
  async function discardUnfinished(job: JobRow): Promise<void> {
    const { objectId = '', path = '' } = parseSpec(job).copy ?? {};
    const [lease, source] = await Promise.all([store.leases.get(job.sandbox_uid), store.files.find(objectId)]);
    if (!source || lease.status !== 'running') return;
    const request = { source, id: job.id, workdir: leaseWorkdir(lease.state), path };
    await discardRestore(store, connectToMachine(deps, lease), request);
  }

  /** A folder keeps the files that were finished. Part of one file is of no use. */
  async function closeUnfinished(job: JobRow, problem: string): Promise<void> {
    const object = await store.files.find(parseSpec(job).copy?.objectId ?? '');
    if (object?.is_folder) await closeIfStoreAllows(store, object.id, { cutShortBy: problem });
    else if (object) await store.files.fail(object.id, problem);
  }

  async function finish(job: JobRow, { cause, problem }: CopyEnd): Promise<void> {
    if (problem && job.kind === 'copy_in') await discardUnfinished(job);
    if (problem && job.kind === 'copy_out') await closeUnfinished(job, problem);
    const outcome = outcomeFromReceipt(cause, problem ? 1 : 0);
    const ending = { ...outcome, detail: problem, killed_leftovers: 0, finished_at: Date.now() } as const;
    await store.jobs.finish(await store.jobs.get(job.id), ending);
  }

  return {
    /** Copies a file or a folder between a machine and storage. */
    async copyFile(id: string): Promise<Outcome> {
      const job = await store.jobs.ensureAccepted(await store.jobs.find(id));
      if (!job) return outcomeFromReceipt('lease_ended', null);
      if (isOpen(job)) {
        await store.jobs.markRunning(job, Date.now());
        await finish(job, await copyWhileWanted(job));
      }
      const outcome = storedOutcome(await store.jobs.get(id));
      if (!outcome) throw new Error(`${id} did not end.`);
      return outcome;
    },
  };
}
