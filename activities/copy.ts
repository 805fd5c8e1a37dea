import { pipeline } from 'node:stream/promises';
import { cancellationSignal } from '@temporalio/activity';
import { Refusal } from '../contract/errors';
import { isOpen, type Outcome, outcomeOf } from '../contract/job';
import { WORKSPACE } from '../contract/lease';
import { LIMITS } from '../contract/limits';
import { type JobRow, specOf } from '../store/jobs';
import { isFinal, outputOf } from './capture';
import { type Dependencies, machineOf } from './context';
import { outcomeIn } from './jobs';

export function copyActivities(deps: Dependencies) {
  const { store } = deps;

  async function move(job: JobRow, signal: AbortSignal): Promise<void> {
    const { objectId = '', path = '' } = specOf(job).copy ?? {};
    const [lease, file] = await Promise.all([store.leases.get(job.sandbox_uid), store.files.find(objectId)]);
    const [machine, workdir] = [machineOf(deps, lease), lease.state.workdir ?? WORKSPACE];
    if (!file) throw new Refusal('not_found', 'The storage object is gone.');

    if (job.kind === 'copy_in') {
      const bytes = await store.files.open(file);
      const args = ['receive', workdir, path, file.sha256 ?? '', file.size_bytes ?? 0];
      return machine
        .transfer(args, signal, async ({ stdin, stdout, exit }) => {
          stdout.resume();
          // If the machine stops reading, its exit says why.
          await pipeline(bytes, stdin).catch(async (error: unknown) => {
            if (bytes.errored === error && (error as NodeJS.ErrnoException).code !== 'ERR_STREAM_PREMATURE_CLOSE')
              throw error;
            await exit;
          });
        })
        .finally(() => bytes.destroy());
    }
    if (file.status === 'uploading') {
      await machine.transfer(['send', workdir, path], signal, (command) =>
        store.files.receive(file, outputOf(command), LIMITS.objectBytes),
      );
    }
    const status = (await store.files.find(objectId))?.status;
    if (status !== 'available') throw new Refusal('not_found', `The storage object is ${status}.`);
  }

  /** Gives the cause of a failure, or `cancel`. An outage throws. */
  async function attempt(job: JobRow): Promise<{ cause: 'exit' | 'cancel'; problem: string | null }> {
    const [stop, done] = [new AbortController(), new AbortController()];
    const unwanted = (row: JobRow): boolean => row.cancel_asked === 1 || !isOpen(row);
    if (unwanted(job)) stop.abort();
    store.changes
      .waitFor([job.id], () => store.jobs.get(job.id), unwanted, { signal: done.signal })
      .then(
        (row) => unwanted(row) && stop.abort(),
        () => {},
      );
    try {
      stop.signal.throwIfAborted();
      await move(job, AbortSignal.any([stop.signal, cancellationSignal()]));
      return { cause: 'exit', problem: null };
    } catch (error) {
      if (stop.signal.aborted) return { cause: 'cancel', problem: 'The copy was cancelled.' };
      if (isFinal(error)) return { cause: 'exit', problem: error.message };
      throw error;
    } finally {
      done.abort();
    }
  }

  return {
    /** A retry starts the copy over. Neither end shows a file until all of it is there. */
    async copyFile(id: string): Promise<Outcome> {
      const job = await store.jobs.accepted(await store.jobs.find(id));
      if (!job) return outcomeOf('lease_ended', null);
      if (isOpen(job)) {
        await store.jobs.markRunning(job, Date.now());
        const { cause, problem } = await attempt(job);
        if (problem && job.kind === 'copy_out') await store.files.fail(specOf(job).copy?.objectId ?? '', problem);
        const outcome = outcomeOf(cause, problem ? 1 : 0);
        await store.jobs.finish(await store.jobs.get(id), {
          ...outcome,
          detail: problem,
          killed_leftovers: 0,
          finished_at: Date.now(),
        });
      }
      const outcome = outcomeIn(await store.jobs.get(id));
      if (!outcome) throw new Error(`${id} did not end.`);
      return outcome;
    },
  };
}
