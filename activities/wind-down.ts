import { setTimeout as sleep } from 'node:timers/promises';
import { cancellationSignal } from '@temporalio/activity';
import { isCopy, outcomeOf, unknownOutcome } from '../contract/job';
import type { Timings } from '../contract/settings';
import type { Retained } from '../contract/unattended';
import { HostKeyChanged } from '../machine/connection';
import { Runner } from '../machine/runner';
import { type Ending, type JobRow, specOf } from '../store/jobs';
import { receiptSignal } from '../workflows/messages';
import { withOutputsNoted } from './capture';
import { CloudMachine } from './cloud-machine';
import { type Dependencies, machineOf } from './context';
import { noteReceipt } from './receipts';
import { closeRetained, retain } from './unattended';
import { announceJob } from './webhooks';

const PING_MS = 3000;

export function windDownActivities(deps: Dependencies) {
  const { store, workflows } = deps;

  async function abandon(job: JobRow, reason: 'machine_lost' | 'lease_ended'): Promise<void> {
    const cause = reason === 'machine_lost' ? 'The machine was lost' : 'The lease ended';
    const fileId = job.kind === 'copy_out' ? specOf(job).copy?.objectId : job.artifact_id;
    if (fileId) await store.files.fail(fileId, `${cause} before it was copied.`);
    // One that its lease never accepted did not run, and its caller's next try is refused.
    if (await store.jobs.withdraw(job.id)) return;

    let ending: Ending = { ...unknownOutcome(reason), finished_at: Date.now() };
    if (job.ending !== null) {
      ending = JSON.parse(job.ending);
      if (fileId) ending.detail = withOutputsNoted(ending, await store.files.find(fileId));
    } else if (isCopy(job)) {
      // The service makes a copy itself, so its outcome is never unknown.
      const arrived = !!fileId && (await store.files.find(fileId))?.status === 'available';
      const outcome = arrived ? outcomeOf('exit', 0) : outcomeOf(reason === 'machine_lost' ? 'lost' : reason, null);
      ending = { ...ending, ...outcome };
    }
    await store.jobs.finish(job, ending);
    await report(job.id);
  }

  /** Lets an ended job's workflow close. That announces the end, so this does where there is none. */
  async function report(id: string): Promise<void> {
    if (!(await workflows.signalJob({ id }, receiptSignal))) await announceJob(deps, await store.jobs.get(id));
  }

  return {
    /** Stops every command, reads all receipts once more, and waits while the jobs' workflows store what is left. */
    async finishWork(
      uid: string,
      { graceMs, unreachableMs }: Pick<Timings, 'graceMs' | 'unreachableMs'>,
    ): Promise<void> {
      const signal = cancellationSignal();
      const lease = await store.leases.get(uid);
      const runner = new Runner(machineOf(deps, lease));
      const began = Date.now();
      // A command that cannot be killed must not keep the machine. A capture or a copy may.
      const awaited = async (): Promise<JobRow[]> =>
        (await workflows.openJobs(lease)).filter(
          (job) => isCopy(job) || job.ending !== null || Date.now() - began < graceMs,
        );

      let [closed, answeredAt] = [false, began];
      while (!signal.aborted) {
        const receipts = await (closed ? runner.ping().then(() => []) : runner.close()).catch((error: Error) => error);
        if (receipts instanceof Error) {
          const worthWaiting =
            !(receipts instanceof HostKeyChanged) && (lease.retain !== null || (await awaited()).length > 0);
          if (!worthWaiting || Date.now() - answeredAt > unreachableMs) return;
          const found = await new CloudMachine(deps, lease).inspect().catch(() => undefined);
          if (found && found.state !== 'up' && found.state !== 'starting') return;
          await sleep(Math.min(PING_MS, unreachableMs / 4), null, { signal });
          continue;
        }
        answeredAt = Date.now();
        if (!closed) {
          for (const receipt of receipts) await noteReceipt(deps, uid, runner, receipt);
          for (const job of await awaited()) await workflows.wakeJob(job, receiptSignal);
          closed = true;
          await retain(deps, lease);
        }
        const left = await store.changes.waitFor([uid], awaited, (jobs) => jobs.length === 0, {
          until: Date.now() + PING_MS,
          signal,
        });
        if (left.length === 0) return;
      }
      signal.throwIfAborted();
    },

    /** Ends the jobs whose receipts could not be read before the machine went, and says what was retained. */
    async abandonJobs(uid: string, reason: 'machine_lost' | 'lease_ended'): Promise<Retained | undefined> {
      const lease = await store.leases.get(uid);
      // First, so that none is withdrawn only because its acceptance was not noted.
      await workflows.openJobs(lease);
      // An earlier attempt may have closed some, and got no further.
      for (const id of await store.jobs.unknownOn(uid)) await report(id);
      for (const job of await store.jobs.openOn(lease.state)) await abandon(job, reason);
      return closeRetained(deps, lease, reason === 'machine_lost');
    },
  };
}
