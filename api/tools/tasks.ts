import { z } from 'zod';
import { LIMITS } from '../../contract/limits';
import { MOST_SLOTS, Task, TaskState } from '../../contract/task';
import { taskCursor } from '../../operations/tasks/read';
import { agentTool } from '../dispatch/tool';
import { joinHints } from '../views/advice';
import { TaskReply, TaskWithTrials, taskAdvice, toTask, toTaskReply, trialsHint } from '../views/task';
import {
  id,
  idempotencyKey,
  jobSettings,
  name,
  nextPage,
  offerFilters,
  paging,
  path,
  variableName,
  WEEK_SECONDS,
  waitSeconds,
} from './fields';

const MOST_MACHINES = 1000;
const MOST_TRIES = 1000;
/** Most trials die of SIGTERM at once, so a cancel can often answer with the end. */
const CANCEL_WAIT_SECONDS = 3;

const budget = z.number().min(0).optional();
const trialNumbers = z.array(z.int().min(0)).max(LIMITS.trialsPerTask).optional();

const input = z.strictObject({
  name: name.optional(),
  version: z.int().min(1).optional(),
  object_id: id.optional(),
  artifact_id: id.optional(),
  path,
});

export const taskSubmit = agentTool({
  name: 'task.submit',
  summary:
    'Run a command or a sweep to its end: rents machines, keeps results, recovers from lost machines, gives them back. ' +
    'Write checkpoints and metrics.json to $MERV_OUTPUT_DIR, which is restored for each new attempt.',
  effect: 'writes',
  input: {
    command: z.string(),
    name: name.optional(),
    experiment_id: id.optional(),
    matrix: z.record(variableName, z.array(z.unknown())).optional().describe('A trial for each combination, as env.'),
    trials: z.array(z.record(variableName, z.unknown())).optional(),
    files: z.record(path, z.string()).optional().describe('{path: text}'),
    inputs: z.array(input).max(LIMITS.inputsPerTask).optional(),
    setup: z.string().optional().describe('Runs once on each machine.'),
    instance_type: name.toLowerCase().optional(),
    ...offerFilters,
    max_price_usd_per_hour: z.number().min(0).optional(),
    max_machines: z.int().min(1).max(MOST_MACHINES).default(1),
    gpus_per_trial: z.int().min(1).max(MOST_SLOTS).optional(),
    trials_per_machine: z.int().min(1).max(MOST_SLOTS).optional(),
    budget_usd: budget,
    retries: z.int().min(0).max(MOST_TRIES).default(0),
    max_recoveries: z.int().min(0).max(MOST_TRIES).default(20),
    wait_for_capacity_seconds: z.int().min(0).max(WEEK_SECONDS).default(3600),
    ...jobSettings,
    idempotency_key: idempotencyKey,
  },
  output: TaskReply,
  run: async (request, { operations, links }) =>
    toTaskReply(links, await operations.reportTask(await operations.submitTask(request))),
});

export const taskGet = agentTool({
  name: 'task.get',
  summary: "Read or wait for a task, with its trials' metrics and its failures.",
  effect: 'reads',
  input: {
    task_id: id,
    wait_seconds: waitSeconds,
    after: id.optional().describe('A cursor. The wait ends when a trial does.'),
    state: TaskState.optional(),
    sort: name.optional().describe('A metric or param. -name is descending.'),
    limit: z
      .int()
      .min(0)
      .default(20)
      .transform((limit) => Math.min(limit, LIMITS.listLength)),
    page: id.regex(/^\d{1,5}$/, 'give the next_page of the previous reply.').optional(),
  },
  output: TaskWithTrials,
  async run({ task_id, wait_seconds, after, state, sort, limit, page }, { operations, links, waitUpTo }) {
    const report = await operations.readTask({ task_id, after }, waitUpTo(wait_seconds));
    const { hint, next } = taskAdvice(report, { after: after && taskCursor(report.task), state, sort, limit, page });
    const reply = { ...toTask(links, report), hint, next };
    if (report.waitRanOut) return reply;
    const listed = await operations.listTrials(report.task, { state, sort, limit, page: Number(page ?? 0) });
    const { trials, failures, nextPage } = listed;
    const next_page = nextPage === null ? null : String(nextPage);
    return { ...reply, trials, next_page, failures, hint: joinHints(trialsHint(listed), hint) };
  },
});

export const taskList = agentTool({
  name: 'task.list',
  summary: 'List tasks, newest first.',
  effect: 'reads',
  input: { state: TaskState.optional(), experiment_id: id.optional(), ...paging },
  output: z.object({ tasks: z.array(Task), next_page: nextPage }),
  async run(request, { operations, links }) {
    const { items, next_page } = await operations.listTasks(request);
    return { tasks: items.map((report) => toTask(links, report)), next_page };
  },
});

export const taskCancel = agentTool({
  name: 'task.cancel',
  summary: 'Stop a task, or some trials. Their saves are kept.',
  effect: 'destroys',
  input: { task_id: id, trials: trialNumbers },
  output: TaskReply,
  isUrgent: () => true,
  async run(request, { operations, links, waitUpTo }) {
    await operations.cancelTask(request);
    return toTaskReply(links, await operations.readTask(request, waitUpTo(request.trials ? 0 : CANCEL_WAIT_SECONDS)));
  },
});

export const taskResume = agentTool({
  name: 'task.resume',
  summary: 'Queue again the trials that did not succeed, from their last saves. budget_usd is the new total.',
  effect: 'writes',
  input: { task_id: id, trials: trialNumbers, budget_usd: budget, idempotency_key: idempotencyKey },
  output: TaskReply.extend({ afresh: z.array(z.number()).optional() }),
  async run(request, { operations, links }) {
    const { afresh } = await operations.resumeTask(request);
    const reply = toTaskReply(links, await operations.readTask(request));
    if (afresh.length === 0) return reply;
    const warning = 'Warning: the trials in afresh start from nothing, because their checkpoints have expired.';
    return { ...reply, afresh, hint: joinHints(warning, reply.hint) };
  },
});
