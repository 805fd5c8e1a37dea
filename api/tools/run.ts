import { z } from 'zod';
import { isOpen, Job, LaunchWarning, type Output, type Stream } from '../../contract/job';
import { agentTool } from '../dispatch/tool';
import { joinHints } from '../views/advice';
import { cutTailHint, followJob, launchAdvice, toJobReply } from '../views/job';
import { machineAdvice } from '../views/machine-advice';
import { advise } from './advise';
import { DEFAULT_LOG_BYTES, idempotencyKey, jobSettings, name, path, target, waitSeconds } from './fields';

export const run = agentTool({
  name: 'sandbox.run',
  summary:
    'Start a durable job. It runs once and outlives any connection. With wait_seconds it waits and adds log tails.',
  effect: 'destroys',
  input: {
    ...target,
    command: z.string().describe('Run by bash, with no stdin.'),
    name: name.optional(),
    cwd: path.optional().describe('Default /workspace.'),
    outputs: path.optional().describe('A folder, saved as an artifact while it runs and however the job ends.'),
    ...jobSettings,
    idempotency_key: idempotencyKey,
    wait_seconds: waitSeconds,
  },
  output: Job.extend({
    stdout_tail: z.string().optional(),
    stderr_tail: z.string().optional(),
    stdout_truncated: z.boolean().optional().describe('Whether stdout_tail is less than the whole stream.'),
    stderr_truncated: z.boolean().optional(),
    warnings: z.array(LaunchWarning).optional(),
    ...machineAdvice,
  }),
  async run({ wait_seconds, ...input }, { operations, links, waitUpTo, inTurn }) {
    const wait = waitUpTo(wait_seconds);
    const launched = await inTurn({
      submit: () => operations.launchJob(input),
      awaitStart: operations.waitForJobStart,
    });
    const job = wait ? await operations.waitForJobEnd(launched, wait) : launched;
    const earlyLeaseEnd = await operations.findLeaseEndBeforeTimeout(job, input.timeout_seconds);
    const reply = {
      ...toJobReply(links, job),
      ...launchAdvice(job, earlyLeaseEnd, await operations.findLargerOffer(job)),
    };
    if (!wait) return advise(operations, { ...reply, next: followJob(job) }, { jobs: [job] });

    const readTail = async (stream: Stream): Promise<Output> =>
      (await operations.readLog(job, stream, { tail: DEFAULT_LOG_BYTES })).output;
    const [stdout, stderr] = await Promise.all([readTail('stdout'), readTail('stderr')]);
    const withTails = {
      ...reply,
      stdout_tail: stdout.text,
      stderr_tail: stderr.text,
      stdout_truncated: stdout.truncated,
      stderr_truncated: stderr.truncated,
      hint: joinHints(reply.hint, cutTailHint(stdout), cutTailHint(stderr)),
      next: isOpen(job) ? followJob(job) : undefined,
    };
    return advise(operations, withTails, { jobs: [job] });
  },
});
