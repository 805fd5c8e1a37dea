import { z } from 'zod';
import { invalid } from '../../contract/errors';
import { isOpen, Job, JobState, Output, Stream } from '../../contract/job';
import { LIMITS } from '../../contract/limits';
import type { ReadJobRequest } from '../../operations/jobs/read';
import { agentTool } from '../dispatch/tool';
import { followJob, jobHint, toJobReply } from '../views/job';
import { machineAdvice } from '../views/machine-advice';
import { EMPTY_TERMINAL, TerminalReply, toTerminalReply, transcriptRange } from '../views/terminal';
import { advise } from './advise';
import { byteCount, byteRange, DEFAULT_LOG_BYTES, id, nextPage, paging, target, waitSeconds } from './fields';

/** Most jobs die of SIGTERM at once, so a cancel can usually answer with the end. */
const CANCEL_WAIT_SECONDS = 3;

const DEFAULT_GATHER_SECONDS = 3;

interface LogFields {
  stream?: Stream;
  tail?: number;
  offset?: number;
  limit?: number;
}

/** Any one of the fields asks for a log: by default, the end of stdout. */
function toLogRequest({ stream, tail, offset, limit }: LogFields): ReadJobRequest['log'] {
  if ([stream, tail, offset, limit].every((field) => field === undefined)) return undefined;
  if (offset !== undefined && tail !== undefined) throw invalid('tail', 'give either it or offset.');
  const length = tail ?? limit ?? DEFAULT_LOG_BYTES;
  return { stream: stream ?? 'stdout', range: offset === undefined ? { tail: length } : { offset, limit: length } };
}

/** The fields that go on reading the same log where `page` ended. */
function nextLogFields({ tail, offset, limit }: LogFields, page: Output | undefined): LogFields {
  if (!page) return {};
  const { stream, end } = page;
  return offset === undefined ? { stream, tail } : { stream, offset: Math.max(offset, end), limit };
}

export const job = agentTool({
  name: 'sandbox.job',
  summary: 'Read, wait for or cancel a job. Give stream for its log: the last tail bytes, or limit bytes from offset.',
  effect: 'destroys',
  input: {
    job_id: id,
    after: id.optional().describe('A cursor. The wait ends when it moves.'),
    wait_seconds: waitSeconds,
    cancel: z.boolean().default(false),
    stream: Stream.optional(),
    ...byteRange,
    gather_seconds: z.number().min(0).optional().describe('How long new output is gathered (3).'),
  },
  output: Job.extend({ output: Output.optional(), ...machineAdvice }),
  changes: ({ cancel }) => cancel,
  isUrgent: ({ cancel }) => cancel,
  async run({ job_id, after, cancel, wait_seconds, gather_seconds, ...logFields }, { operations, links, waitUpTo }) {
    const log = toLogRequest(logFields);
    if (cancel) await operations.cancelJob(job_id);
    const wait = waitUpTo(wait_seconds ?? (cancel ? CANCEL_WAIT_SECONDS : 0));
    const gatherMs = (gather_seconds ?? DEFAULT_GATHER_SECONDS) * 1000;
    const { job, output } = await operations.readJob({ job_id, after, log, gatherMs }, wait);
    const reply = {
      ...toJobReply(links, job),
      output,
      hint: jobHint(job, await operations.findLargerOffer(job)),
      next: isOpen(job) ? followJob(job, { ...nextLogFields(logFields, output), gather_seconds }) : undefined,
    };
    return advise(operations, reply, { jobs: [job] });
  },
});

export const runs = agentTool({
  name: 'sandbox.runs',
  summary: 'List jobs and merv_run launches, newest first. The wait ends when a pending one changes.',
  effect: 'reads',
  input: { ...target, state: JobState.optional(), wait_seconds: waitSeconds, ...paging },
  output: z.object({ runs: z.array(Job), next_page: nextPage, ...machineAdvice }),
  async run({ wait_seconds, limit, page, state, ...named }, { operations, links, waitUpTo }) {
    const { items, next_page } = await operations.listJobs({ ...named, limit, page, state }, waitUpTo(wait_seconds));
    const reply = { runs: items.map((job) => toJobReply(links, job)), next_page };
    const subject = { machines: await operations.listMeantMachines(named), jobs: items, target: named };
    if (!items.some(isOpen)) return advise(operations, reply, subject);
    const next = { tool: 'sandbox.runs', arguments: { ...named, state, wait_seconds: LIMITS.waitSeconds } };
    return advise(operations, { ...reply, hint: 'Some are still running.', next }, subject);
  },
});

export const terminal = agentTool({
  name: 'sandbox.terminal',
  summary: "The tail of the latest job's output, as a terminal would show it.",
  effect: 'reads',
  input: { ...target, tail: byteCount(0).default(DEFAULT_LOG_BYTES) },
  output: TerminalReply,
  async run({ tail, ...named }, { operations }) {
    const job = await operations.findLatestCommand(named);
    if (!job) {
      return advise(operations, EMPTY_TERMINAL, { machines: await operations.listMeantMachines(named), target: named });
    }
    const [stdout, stderr] = await Promise.all([
      operations.readLog(job, 'stdout', transcriptRange(tail)),
      operations.readLog(job, 'stderr', transcriptRange(tail)),
    ]);
    const reply = await toTerminalReply(job, stdout.output, stderr.output, tail);
    return advise(operations, reply, { machines: [job.sandbox_uid], target: named });
  },
});
