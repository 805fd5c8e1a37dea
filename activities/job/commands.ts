import { activityInfo, cancellationSignal } from '@temporalio/activity';
import { REGISTRY_LOGIN } from '../../contract/image';
import { isOpen, type Outcome, outcomeFromReceipt } from '../../contract/job';
import { WORKSPACE } from '../../contract/lease';
import type { Receipt } from '../../machine/runner/receipt';
import { couldNotClaim, Runner } from '../../machine/runner/runner';
import { StoreFailed } from '../../store/errors';
import { jobStage } from '../../store/records/job-stages';
import { type Ending, type JobRow, parseSpec } from '../../store/records/jobs';
import type { Lease } from '../../store/records/leases';
import { connectToMachine, type Dependencies } from '../dependencies';
import { describeShortfall, saveForLastTime } from '../save/last-save';
import { outputsTarget } from '../save/targets';
import { removeTrialFolder, restoreCheckpoint, restoredFolder } from '../task/trial-folder';
import { refillSlot } from '../task/turnover';
import { adoptLaunches } from '../watch/adopt';
import { findCause } from './cause';
import { endingFromReceipt } from './ending';
import { holdEnding } from './hold-ending';
import { shipLogs } from './ship-logs';

/** When the store refuses, as on a full disk, the activity is tried this often before the job is reported without its logs. */
const REFUSING_STORE_TRIES = 5;

const NO_RECEIPT_DETAIL = "The machine could not write the job's receipt, so it did not start. Its disk may be full.";
const LOGS_INCOMPLETE_DETAIL = 'Not all of its logs could be stored.';

/** What an activity asks of the machine: to launch the job, to stop it, or only how it is doing. */
type MachineRequest = (runner: Runner, job: JobRow) => Promise<Receipt>;

/** The outcome in a job's row. Null until the job has ended. */
export const storedOutcome = ({ state, status, exit_code, reason }: JobRow): Outcome | null =>
  reason === null ? null : { state, status, exit_code, reason };

/** The steps of a command's workflow. Each gives the job's outcome, or null while it runs, and is safe to repeat. */
export function jobActivities(deps: Dependencies) {
  const { store, log } = deps;

  /** Makes a request of the job's machine, and moves the job on as far as the receipt in the answer allows. */
  async function advance(id: string, request: MachineRequest): Promise<Outcome | null> {
    // The job has a workflow, so its lease has taken it on, even if the gateway died before it could note that.
    const job = await store.jobs.ensureAccepted(await store.jobs.find(id));
    // It was withdrawn as the lease ended.
    if (!job) return outcomeFromReceipt('lease_ended', null);
    if (!isOpen(job)) return storedOutcome(job);
    const lease = await store.leases.get(job.sandbox_uid);
    const runner = new Runner(connectToMachine(deps, lease));

    if (job.ending !== null) {
      // An earlier try may have died before it gave the job's slot away.
      if (activityInfo().attempt > 1) await deps.workflows.tellTask(job.task_id);
      return saveAndFinish(lease, runner, job, JSON.parse(job.ending));
    }

    const awaitsLaunch = jobStage(job) === 'queued' && !job.cancel_asked;
    const endedUnstarted = awaitsLaunch ? await restoreCheckpoint(deps, lease, runner, job) : undefined;
    if (endedUnstarted) return finish(job, endedUnstarted);

    let receipt: Receipt;
    try {
      receipt = await (job.cancel_asked ? runner.stop(job.label) : request(runner, job));
    } catch (error) {
      if (!couldNotClaim(error)) throw error;
      const launchFailed = outcomeFromReceipt('launch_failed', null);
      return finish(job, { ...launchFailed, detail: NO_RECEIPT_DETAIL, finished_at: Date.now() });
    }
    if (receipt.phase === 'running') {
      await store.jobs.markRunning(job, receipt.startedAt);
      return null;
    }

    const ending = endingFromReceipt(receipt);
    const whyLogsAreShort = await shipLastLogs(runner, job, receipt, ending);
    if (whyLogsAreShort) ending.detail = `${LOGS_INCOMPLETE_DETAIL} ${whyLogsAreShort}`;
    ending.cause = await findCause(store, job.id, ending, receipt);
    const target = outputsTarget(lease, job);
    if (target) {
      await showAsStarted(job, ending);
      await holdEnding(deps, job, ending, target);
      await refillSlot(deps, job);
    }
    return saveAndFinish(lease, runner, job, ending);
  }

  /** For a job whose command has ended, and whose logs are stored. */
  async function saveAndFinish(lease: Lease, runner: Runner, job: JobRow, ending: Ending): Promise<Outcome | null> {
    const detail = await saveOutputs(lease, job, ending);
    // The job's secrets are forgotten when it ends. What it started with `merv_run` must take them over before that.
    if (job.sealed_secrets !== null) await adoptLaunches(deps, lease, { alsoEnded: true });
    const outcome = await finish(job, { ...ending, detail });

    // A job that ended at once and wrote nothing leaves nothing worth another round trip. Nor is this one awaited:
    // whatever is not forgotten here is forgotten when the watch next reads all receipts.
    const { stdout_end, stderr_end } = await store.jobs.get(job.id);
    const wroteOutput = stdout_end + stderr_end > 0;
    if (job.state === 'running' || wroteOutput) runner.forget(job.label).catch(() => {});
    return outcome;
  }

  /** Gives the reason, if some of the logs could not be stored. A store that is only down is waited for. */
  async function shipLastLogs(runner: Runner, job: JobRow, receipt: Receipt, ending: Ending): Promise<string | null> {
    try {
      return (await shipLogs(store, runner, job, receipt)) ? null : 'The machine had lost them.';
    } catch (error) {
      if (error instanceof StoreFailed && activityInfo().attempt >= REFUSING_STORE_TRIES) return error.message;
      await showAsStarted(job, ending);
      throw error;
    }
  }

  /** A short command has ended before anyone sees it running. If its results take time, it must not look `queued`. */
  async function showAsStarted(job: JobRow, { started_at, reason }: Ending): Promise<void> {
    if (job.state === 'queued' && started_at && reason !== 'launch_failed')
      await store.jobs.markRunning(job, started_at);
  }

  /** Keeps the job's `outputs`, if it has any, as an artifact. Gives the job's `detail`, with what could not be kept. */
  async function saveOutputs(lease: Lease, job: JobRow, ending: Ending): Promise<Ending['detail']> {
    const target = outputsTarget(lease, job);
    if (!target) return ending.detail;
    const artifact = await saveForLastTime(deps, target, cancellationSignal());
    if (target.attempt && artifact.status === 'available') await removeTrialFolder(deps, lease, target.tree.folder);
    return [ending.detail, describeShortfall('its outputs', artifact)].filter(Boolean).join(' ') || null;
  }

  /** Gives the outcome that is stored, which is an earlier one if another writer ended the job first. */
  async function finish(job: JobRow, ending: Ending): Promise<Outcome | null> {
    await store.jobs.finish(job, ending);
    const outcome = storedOutcome(await store.jobs.get(job.id));
    log.info({ sandbox_uid: job.sandbox_uid, job_id: job.id, ...outcome }, 'job ended');
    return outcome;
  }

  return {
    /** A second launch is harmless: the machine lets a label be claimed only once. */
    launchJob: (id: string): Promise<Outcome | null> =>
      advance(id, (runner, job) => {
        if (jobStage(job) !== 'queued') return runner.status(job.label);
        const {
          cwd = WORKSPACE,
          timeoutSeconds = 0,
          stopGraceSeconds,
          outputs,
          container,
          stallTimeoutSeconds,
        } = parseSpec(job);
        const { [REGISTRY_LOGIN]: registryLogin, ...secrets } = store.jobSecrets.unsealSecrets(job);
        return runner.launch(job.label, {
          command: job.command,
          cwd,
          timeoutSeconds,
          stopGraceSeconds,
          trial: job.trial !== null && outputs ? { folder: outputs, restored: restoredFolder(job) } : undefined,
          outputs,
          stallTimeoutSeconds,
          retryAgeSeconds: activityInfo().attempt > 1 ? (Date.now() - job.created_at) / 1000 : undefined,
          env: { ...store.jobSecrets.unsealEnv(job), ...secrets },
          container: container && { ...container, registryLogin },
        });
      }),

    settleJob: (id: string): Promise<Outcome | null> => advance(id, (runner, job) => runner.status(job.label)),

    cancelJob: (id: string): Promise<Outcome | null> => advance(id, (runner, job) => runner.stop(job.label)),

    /** Only marks the job. A copy that is under way sees the mark and stops. */
    async askCancel(id: string): Promise<void> {
      await store.jobs.askCancel(await store.jobs.get(id));
    },
  };
}
