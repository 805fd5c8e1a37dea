import { inTime } from '../../contract/in-time';
import { isOpen } from '../../contract/job';
import { isUnfinished } from '../../contract/task';
import type { Wait } from '../../operations/context';
import { waitForJobEnd } from '../../operations/jobs/read';
import { findExpiryWarnings } from '../../operations/leases/expiry-warning';
import { waitForTaskEnd } from '../../operations/tasks/read';
import type { JobRow } from '../../store/records/jobs';
import type { TaskRow } from '../../store/tasks/tasks';
import type { Services } from '../services';
import { describeExpiry } from '../views/machine-advice';

const WARNING_READ_MS = 2000;

/** What a `wait_url` waits for, as it was last read: a job or a task. */
export interface Work {
  projectId: string;
  end?: { status: string; exitCode: number | null };
  /** Gives the work as it is when it ends, or when the wait does. */
  wait(wait: Wait): Promise<Work>;
  /** Empty unless its machine is about to expire. */
  readWarning(): Promise<string>;
}

/** A task's URL has its id in the place of both the machine and the label. */
export async function findWork(services: Services, uid: string, label: string): Promise<Work | undefined> {
  const { store } = services;
  if (uid.startsWith('tsk_')) return fromTask(services, await store.tasks.get(uid));
  const job = await store.jobs.findByLabel(uid, label);
  return job && fromJob(services, job);
}

function fromJob(services: Services, job: JobRow): Work {
  return {
    projectId: job.project_id,
    end: isOpen(job) ? undefined : { status: job.status, exitCode: job.exit_code },
    wait: async (wait) => fromJob(services, await waitForJobEnd(services, job, wait)),
    async readWarning() {
      if (!isOpen(job)) return '';
      // The comment that has it keeps the connection alive, so it must not wait long for a store that is down.
      const [warning] = await inTime(findExpiryWarnings(services, [job.sandbox_uid]), WARNING_READ_MS).catch(() => []);
      return warning ? `expires_in_seconds=${warning.secondsLeft} ${describeExpiry(warning)}` : '';
    },
  };
}

function fromTask(services: Services, task: TaskRow): Work {
  return {
    projectId: task.project_id,
    end: isUnfinished(task) ? undefined : { status: 'finished', exitCode: task.state === 'succeeded' ? 0 : 1 },
    wait: async (wait) => fromTask(services, await waitForTaskEnd(services, task, wait)),
    readWarning: async () => '',
  };
}
