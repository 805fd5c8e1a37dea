import { Context } from '@temporalio/activity';
import type { Outcome } from '../contract/job';
import { backstopActivities } from './cloud/backstop';
import { bootActivities } from './cloud/boot';
import { deleteActivities } from './cloud/delete';
import { orderActivities } from './cloud/order';
import { searchActivities } from './cloud/search';
import type { Dependencies } from './dependencies';
import { jobActivities } from './job/commands';
import { closeWorkActivities } from './lease/close-work';
import { holdActivities } from './lease/hold';
import { recordActivities } from './lease/record';
import { stopWorkActivities } from './lease/stop-work';
import { workActivities } from './lease/work';
import { expiryActivities } from './reconcile/expire';
import { heartbeatActivities } from './reconcile/heartbeat';
import { resumeActivities } from './reconcile/resume';
import { strayActivities } from './reconcile/strays';
import { copyActivities } from './save/copy';
import { taskActivities } from './task';
import { reportToTask } from './task/turnover';
import { announceJob, webhookActivities } from './webhooks';

/** Activities take ids, and read secrets and commands from the store, so that none of those enters a history. */
export function createActivities(deps: Dependencies) {
  const { launchJob, settleJob, cancelJob, askCancel } = jobActivities(deps);
  /** Inside the activity that reports the end, so that a crash between the two repeats both. */
  const announcing =
    <Result extends Outcome | null>(step: (id: string) => Promise<Result>) =>
    async (id: string): Promise<Result> => {
      const outcome = await step(id);
      const job = outcome && (await deps.store.jobs.find(id));
      if (job) await Promise.all([announceJob(deps, job), reportToTask(deps, job)]);
      return outcome;
    };
  return withHeartbeats({
    ...recordActivities(deps),
    ...orderActivities(deps),
    ...bootActivities(deps),
    ...backstopActivities(deps),
    ...deleteActivities(deps),
    ...searchActivities(deps),
    launchJob: announcing(launchJob),
    settleJob: announcing(settleJob),
    cancelJob: announcing(cancelJob),
    copyFile: announcing(copyActivities(deps).copyFile),
    askCancel,
    ...workActivities(deps),
    ...webhookActivities(deps),
    requestWatch: (uid: string): Promise<void> => deps.store.watches.request(uid),
    ...stopWorkActivities(deps),
    ...holdActivities(deps),
    ...closeWorkActivities(deps),
    ...resumeActivities(deps),
    ...strayActivities(deps),
    ...expiryActivities(deps),
    ...taskActivities(deps),
    ...heartbeatActivities(deps),
  });
}

export type Activities = ReturnType<typeof createActivities>;

type Activity = (...args: never[]) => Promise<unknown>;

/** A heartbeat here says only that the worker lives: each network call has a deadline of its own. */
function withHeartbeats<T extends Record<string, Activity>>(activities: T): T {
  const wrap =
    (activity: Activity): Activity =>
    async (...args) => {
      const context = Context.current();
      const timeoutMs = context.info.heartbeatTimeoutMs;
      const timer = timeoutMs ? setInterval(() => context.heartbeat(), timeoutMs / 3) : undefined;
      try {
        return await activity(...args);
      } finally {
        clearInterval(timer);
      }
    };
  return Object.fromEntries(Object.entries(activities).map(([name, activity]) => [name, wrap(activity)])) as T;
}
