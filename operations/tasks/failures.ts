import type { Failure } from '../../contract/task';
import type { JobRow } from '../../store/records/jobs';
import type { TaskRow } from '../../store/tasks/tasks';
import type { ServiceContext } from '../context';
import { readLog } from '../jobs/logs';
import { jobUsage } from '../jobs/usage';

const MOST_KINDS = 10;
const MOST_TRIALS_NAMED = 20;
const TAIL_BYTES = 1000;

/** Installers often explain their failure on standard output, so that is shown if there is nothing else. */
async function readTail(context: ServiceContext, job: JobRow | undefined): Promise<string> {
  if (!job) return '';
  const stream = job.stderr_end > 0 || job.trial !== null ? 'stderr' : 'stdout';
  return (await readLog(context, job, stream, { tail: TAIL_BYTES })).output.text;
}

async function describeSetupFailure(context: ServiceContext, jobId: string): Promise<Failure> {
  const job = await context.store.jobs.get(jobId);
  const stderr_tail = await readTail(context, job);
  const detail = [`It could not be done on a machine: ${job.name}.`, job.detail].filter(Boolean).join(' ');
  const { exit_code, cause } = job;
  return { exit_code, cause, usage: jobUsage(job), count: 0, trials: [], job_id: jobId, detail, stderr_tail };
}

/** One entry for each exit code and cause, the most common first. The log and the detail are those of its first trial. */
export async function listFailures(context: ServiceContext, task: TaskRow): Promise<Failure[]> {
  const { store } = context;
  const failures = task.failed_setup_job_id ? [await describeSetupFailure(context, task.failed_setup_job_id)] : [];
  if (task.failed === 0) return failures;

  const numbersByKind = new Map<string, number[]>();
  for (const { number, exit_code, cause } of await store.trials.listFailed(task.id)) {
    const numbers = numbersByKind.get(`${exit_code} ${cause}`) ?? [];
    numbersByKind.set(`${exit_code} ${cause}`, numbers);
    numbers.push(number);
  }
  for (const numbers of [...numbersByKind.values()].sort((a, b) => b.length - a.length).slice(0, MOST_KINDS)) {
    const { exit_code, cause, job_id, detail } = await store.trials.get(task.id, numbers[0] ?? 0);
    const job = job_id === null ? undefined : await store.jobs.find(job_id);
    const stderr_tail = await readTail(context, job);
    const usage = job ? jobUsage(job) : null;
    const trials = numbers.slice(0, MOST_TRIALS_NAMED);
    failures.push({ exit_code, cause, usage, count: numbers.length, trials, job_id, detail, stderr_tail });
  }
  return failures;
}
