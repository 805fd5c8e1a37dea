import { activityInfo, cancellationSignal } from '@temporalio/activity';
import { isOpen, type Outcome, outcomeOf } from '../contract/job';
import { WORKSPACE } from '../contract/lease';
import type { Receipt } from '../machine/receipt';
import { couldNotClaim, Runner } from '../machine/runner';
import { ARTIFACT } from '../store/files';
import { type Ending, type JobRow, specOf } from '../store/jobs';
import { capture, withOutputsNoted } from './capture';
import { type Dependencies, machineOf } from './context';
import { shipLogs } from './ship-logs';

/** How often logs meet a full store before the job is reported without them. */
const FULL_STORE_TRIES = 3;

/** Null while the job is not terminal. */
export const outcomeIn = ({ state, status, exit_code, reason }: JobRow): Outcome | null =>
  reason === null ? null : { state, status, exit_code, reason };

function endingOf(receipt: Receipt): Ending {
  // A job that was seen running and whose folder has gone has no sentinel and no wrapper.
  const { cause, code, leftovers, at } = receipt.end ?? { cause: 'lost', code: null, leftovers: false, at: Date.now() };
  return {
    ...outcomeOf(cause, code),
    killed_leftovers: leftovers ? 1 : 0,
    started_at: receipt.startedAt,
    finished_at: at,
    detail: receipt.dropped ? "Some output was lost while the machine's disk was full." : null,
  };
}

export function jobActivities(deps: Dependencies) {
  const { store, log } = deps;

  /** Asks the machine about a job, and acts on the receipt. Null while the job runs. */
  async function advance(id: string, ask: (runner: Runner, job: JobRow) => Promise<Receipt>): Promise<Outcome | null> {
    const job = await store.jobs.accepted(await store.jobs.find(id));
    // It was withdrawn as the lease ended.
    if (!job) return outcomeOf('lease_ended', null);
    if (!isOpen(job)) return outcomeIn(job);
    const lease = await store.leases.get(job.sandbox_uid);
    const machine = machineOf(deps, lease);
    const runner = new Runner(machine);

    let receipt: Receipt;
    try {
      receipt = await (job.cancel_asked ? runner.stop(job.label) : ask(runner, job));
    } catch (error) {
      if (!couldNotClaim(error)) throw error;
      const detail = "The machine could not write the job's receipt, so it did not start. Its disk may be full.";
      return finish(job, { ...outcomeOf('launch_failed', null), detail, finished_at: Date.now() });
    }
    if (receipt.phase === 'running') {
      await store.jobs.markRunning(job, receipt.startedAt);
      return null;
    }

    const ending = endingOf(receipt);
    const whole = await shipLogs(store, runner, job, receipt).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'ENOSPC' || activityInfo().attempt < FULL_STORE_TRIES) throw error;
      return false;
    });
    if (!whole)
      ending.detail = 'Not all of its logs could be stored: the machine had lost them, or the store was full.';

    const { outputs } = specOf(job);
    if (outputs !== undefined) {
      const { project_id, sandbox_uid, experiment_id } = job;
      const artifact = await store.files.create({
        id: job.id.replace('job_', 'art_'),
        kind: ARTIFACT,
        name: `${job.id}.tar.gz`,
        title: `Outputs of ${job.name}`,
        job_id: job.id,
        project_id,
        sandbox_uid,
        experiment_id,
      });
      await store.jobs.holdEnding(job, ending, artifact.id);
      const what = { workdir: lease.state.workdir ?? WORKSPACE, folder: outputs, paths: ['.'] };
      await capture(store, machine, artifact, what, cancellationSignal());
      ending.detail = withOutputsNoted(ending, await store.files.find(artifact.id));
    }
    const outcome = await finish(job, ending);
    // If this is lost, the watch's next replay does it.
    if (job.state === 'running' || receipt.stdout.end + receipt.stderr.end > 0)
      runner.forget(job.label).catch(() => {});
    return outcome;
  }

  async function finish(job: JobRow, ending: Ending): Promise<Outcome | null> {
    await store.jobs.finish(job, ending);
    const outcome = outcomeIn(await store.jobs.get(job.id));
    log.info({ sandbox_uid: job.sandbox_uid, job_id: job.id, ...outcome }, 'job ended');
    return outcome;
  }

  return {
    launchJob: (id: string): Promise<Outcome | null> =>
      advance(id, (runner, job) => {
        if (job.state !== 'queued') return runner.status(job.label);
        const { cwd = WORKSPACE, timeoutSeconds = 0 } = specOf(job);
        return runner.launch(job.label, {
          command: job.command,
          cwd,
          timeoutSeconds,
          env: { ...store.jobs.envOf(job), ...store.jobs.secretsOf(job) },
        });
      }),

    settleJob: (id: string): Promise<Outcome | null> => advance(id, (runner, job) => runner.status(job.label)),

    cancelJob: (id: string): Promise<Outcome | null> => advance(id, (runner, job) => runner.stop(job.label)),

    async askCancel(id: string): Promise<void> {
      await store.jobs.askCancel(await store.jobs.get(id));
    },
  };
}
