import { isOpen, type Job, type Output, type Stream } from '../../contract/job';
import { LIMITS } from '../../contract/limits';
import { formatBytes } from '../output/format';
import { note } from '../output/terminal';
import type { PatientClient } from './patient-client';

export interface LogOptions {
  /** Go on until the job ends. Otherwise stop at what it had printed when it was looked up. */
  follow?: boolean;
  /** Start this many bytes before the end of each stream. */
  tail?: number;
  /** Where the job's standard output goes. */
  stdout?: NodeJS.WriteStream;
}

export async function awaitJobEnd(client: PatientClient, job: Job): Promise<Job> {
  let latest = job;
  while (isOpen(latest)) {
    latest = await client.longPoll('sandbox.job', { job_id: job.job_id });
    warnOfExpiry(latest);
  }
  return latest;
}

const machinesWarnedOf = new Set<string>();

/** Warns once each time that a lease comes near its end. The service sends the time left only then. */
export function warnOfExpiry({ sandbox_uid, expires_in_seconds }: Job & { expires_in_seconds?: number }): void {
  if (expires_in_seconds === undefined) {
    machinesWarnedOf.delete(sandbox_uid);
  } else if (!machinesWarnedOf.has(sandbox_uid)) {
    machinesWarnedOf.add(sandbox_uid);
    const advice = `Use \`merv-sandboxes extend ${sandbox_uid}\`.`;
    note(`Warning: the lease expires in ${expires_in_seconds} s, which stops the job. ${advice}`);
  }
}

/** Prints both of a job's streams, and gives the job as it was last seen. */
export async function printLogs(client: PatientClient, job: Job, options: LogOptions): Promise<Job> {
  const [latest] = await Promise.all([
    printStream(client, job, 'stdout', options),
    printStream(client, job, 'stderr', options),
  ]);
  return latest;
}

/** Reads by byte offset, so that an outage repeats and skips nothing. */
async function printStream(client: PatientClient, job: Job, stream: Stream, options: LogOptions): Promise<Job> {
  const { follow, tail, stdout = process.stdout } = options;
  const sink = stream === 'stdout' ? stdout : process.stderr;
  const lengthAtStart = job.outputs.find((each) => each.stream === stream)?.total_length ?? 0;
  let offset = tail === undefined ? 0 : Math.max(0, lengthAtStart - tail);
  while (true) {
    const input = { job_id: job.job_id, stream, offset, limit: LIMITS.logPageBytes, gather_seconds: 0 };
    const reply = follow ? await client.longPoll('sandbox.job', input) : await client.call('sandbox.job', input);
    const { output, expires_in_seconds: _expiry, hint: _hint, next: _next, ...latest } = reply;
    const { text, end, available_start, total_length, complete } = output as Output;
    // Both streams get the same news, and either may get it late.
    if (stream === 'stdout') warnOfExpiry(reply);
    if (available_start > offset) note(`[${formatBytes(available_start - offset)} of ${stream} are no longer kept]`);
    if (text) await new Promise((written) => sink.write(text, written));

    const hasReadToJobEnd = complete && end >= total_length;
    const hasCaughtUp = end >= lengthAtStart || end <= offset;
    if (follow ? hasReadToJobEnd : hasCaughtUp) return latest;
    offset = end;
  }
}
