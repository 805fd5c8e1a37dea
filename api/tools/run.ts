import { z } from 'zod';
import { invalid } from '../../contract/errors';
import { newId } from '../../contract/ids';
import { isOpen, Job, type Stream } from '../../contract/job';
import { LIMITS } from '../../contract/limits';
import { iso } from '../../contract/time';
import { machinePath } from '../../machine/paths';
import type { Call } from '../../store/calls';
import type { JobRow } from '../../store/jobs';
import { requireWithin } from '../input';
import { resumeJob, startJob } from '../start-job';
import { actingExperiment, machineOf, requireRunning } from '../target';
import { agentTool, type Context } from '../tool';
import { followJob, jobHint, jobOf } from '../views/job';
import { DEFAULT_PAGE_BYTES, readOutput } from '../views/output';
import { advice, hintOf, idempotencyKey, name, path, target, variableName, waitSeconds } from './fields';
import { openSecrets, secretName } from './secrets';

const NAME_LENGTH = 60;
const YEAR_SECONDS = 366 * 86_400;
/** They are not removed, since inside quotes or a here-document they may be meant. */
const CRLF_WARNING =
  'Warning: the command has Windows line ends (CRLF), and bash takes each CR as part of the word before it. Send LF.';

const order = {
  ...target,
  command: z.string().describe('Run by bash, with no stdin.'),
  name: name.optional(),
  cwd: path.optional().describe('Default /workspace.'),
  timeout_seconds: z.int().min(0).max(YEAR_SECONDS).default(0),
  outputs: path.optional().describe('A folder, kept as an artifact however the job ends.'),
  env: z.record(variableName, z.string()).default({}),
  secrets: z.array(secretName).max(50).optional().describe('Names from secret.list: set as variables, masked in logs.'),
};
type Order = z.output<z.ZodObject<typeof order>>;

export const run = agentTool({
  name: 'sandbox.run',
  summary:
    'Start a durable job. It runs once and outlives any connection. With wait_seconds it waits and adds log tails.',
  effect: 'destroys',
  input: { ...order, idempotency_key: idempotencyKey, wait_seconds: waitSeconds },
  output: Job.extend({ stdout_tail: z.string().optional(), stderr_tail: z.string().optional(), ...advice }),
  async run({ idempotency_key, wait_seconds, ...input }, context) {
    const { store, project, waiting } = context;
    requireWithin('command', input.command, LIMITS.commandBytes, 'Put it in a script on the machine.');
    requireWithin('env', Object.entries(input.env).flat().join('='), LIMITS.envBytes, 'Put large values in files.');
    const call = store.calls.describe(project.id, 'sandbox.run', idempotency_key, input);
    const earlier = await store.calls.find(call);
    const started = earlier ? await resumeJob(context, earlier, call) : await launch(context, input, call);

    const ended = (row: JobRow): boolean => !isOpen(row);
    const job = wait_seconds
      ? await store.changes.waitFor([started.id], () => store.jobs.get(started.id), ended, waiting(wait_seconds))
      : started;
    const reply = {
      ...jobOf(context, job),
      hint: hintOf(
        input.command.includes('\r\n') && CRLF_WARNING,
        await timeoutWarning(context, job, input.timeout_seconds),
        jobHint(job),
      ),
    };
    if (!wait_seconds) return { ...reply, next: followJob(job) };
    const tail = async (stream: Stream): Promise<string> =>
      (await readOutput(store, job, stream, { tail: DEFAULT_PAGE_BYTES })).output.text;
    return {
      ...reply,
      stdout_tail: await tail('stdout'),
      stderr_tail: await tail('stderr'),
      next: isOpen(job) ? followJob(job) : undefined,
    };
  },
});

async function launch(context: Context, input: Order, call: Call): Promise<JobRow> {
  const { store, project } = context;
  const { command, outputs, env } = input;
  const twice = input.secrets?.find((secret) => Object.hasOwn(env, secret));
  if (twice) throw invalid('secrets', `${twice} is in env too. Give it once.`);
  const secrets = input.secrets?.length ? await openSecrets(context, input.secrets) : undefined;
  requireWithin(
    'secrets',
    Object.entries(secrets ?? {})
      .flat()
      .join('='),
    LIMITS.envBytes,
    'Ask for fewer.',
  );
  const stored = await machineOf(context, input);
  const experiment_id = actingExperiment(stored, input);
  await store.experiments.requireExecution(project, experiment_id);
  const { id: sandbox_uid, workdir } = await requireRunning(context, stored);
  const cwd = machinePath(workdir, workdir, input.cwd ?? '.', 'cwd');
  const id = newId('job');
  const spec = {
    cwd,
    timeoutSeconds: input.timeout_seconds,
    outputs: outputs && machinePath(workdir, cwd, outputs, 'outputs'),
    secrets: secrets && Object.keys(secrets),
  };
  const job = {
    id,
    project_id: project.id,
    sandbox_uid,
    experiment_id,
    label: id,
    name: input.name ?? shortened(command),
    command,
    spec,
  };
  return startJob(context, { ...job, kind: 'run', secrets, env: Object.keys(env).length ? env : undefined }, call);
}

function shortened(command: string): string {
  const letters = [...command.trim().slice(0, 1000).replace(/\s+/g, ' ')];
  return letters.length > NAME_LENGTH ? `${letters.slice(0, NAME_LENGTH - 1).join('')}…` : letters.join('');
}

async function timeoutWarning({ store }: Context, job: JobRow, timeoutSeconds: number): Promise<string | undefined> {
  if (timeoutSeconds === 0) return undefined;
  const { expires_at, plan } = (await store.leases.get(job.sandbox_uid)).state;
  if (expires_at === null || plan?.auto_extend_seconds || job.created_at + timeoutSeconds * 1000 <= expires_at)
    return undefined;
  return `Warning: the timeout outlasts the lease, which expires at ${iso(expires_at)} and stops the job. Use sandbox.extend.`;
}
