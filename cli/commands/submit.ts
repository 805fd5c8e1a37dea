import { randomUUID } from 'node:crypto';
import type { ToolInput } from '../../api/client';
import { Refusal } from '../../contract/errors';
import { countTrials, type Task } from '../../contract/task';
import { isOutage, PatientClient } from '../client/patient-client';
import { requirePathsExist } from '../client/pushing';
import { toOfferFilters } from '../client/renting';
import { requireSecrets } from '../client/secrets';
import { type FilterFlags, splitAtDashes, toShellLine } from '../flags';
import { note, setInterruptMessage } from '../output/terminal';
import { type FollowFlags, followOrDetach } from '../tasks/follow';
import { discardInputs, uploadInputs } from '../tasks/push';
import { readTaskFile } from '../tasks/task-file';

interface SubmitFlags extends FilterFlags, FollowFlags {
  file?: string;
  matrix?: Record<string, string[]>;
  push?: string[];
  setup?: string;
  image?: string;
  registrySecret?: string;
  name?: string;
  experiment?: string;
  env?: Record<string, string>;
  secret?: string[];
  timeout?: number;
  stallTimeout?: number;
  stopGrace?: number;
  saveEvery?: number;
  retries?: number;
  maxRecoveries?: number;
  machines?: number;
  budget?: number;
  gpusPerTrial?: number;
  trialsPerMachine?: number;
  type?: string;
  waitForCapacity?: number;
  detach?: boolean;
}

type Request = ToolInput<'task.submit'>;
type Fields = Record<string, unknown>;

export async function submit(words: string[], flags: SubmitFlags): Promise<void> {
  const { file, push = [], secret } = flags;
  const fromFile = file === undefined ? {} : readTaskFile(file);
  const fromFlags = toFields(parseCommand(words), flags);
  if (!fromFlags.command && !fromFile.command) throw new Error(NEEDS_COMMAND);
  requirePathsExist(push);

  const client = new PatientClient();
  // The client repeats calls only once the gateway has answered one, and the submission's reply must not be lost.
  await client.call('task.list', { limit: 1 });
  if (secret) await requireSecrets(client, secret);
  setInterruptMessage('The task was not submitted.');
  const inputs = await uploadInputs(client, push);
  let task: Task;
  try {
    setInterruptMessage('The task may have been submitted. `merv-sandboxes tasks` shows it.');
    const request = mergeFields({ idempotency_key: randomUUID(), ...fromFile }, { ...fromFlags, inputs });
    task = await client.call('task.submit', request as Request);
  } catch (error) {
    if (!isOutage(error)) await discardInputs(client, inputs);
    const field = error instanceof Refusal ? String(error.details.field).split('.')[0] : undefined;
    const isFileAtFault = field !== undefined && field in fromFile && fromFlags[field] === undefined;
    // The file's fields have the tool's own names, so its refusal needs no rewording.
    throw isFileAtFault ? new Error(`${file}: ${(error as Refusal).message}`) : error;
  }
  const count = countTrials(task);
  note(`Submitted ${task.task_id}, with ${count} trial${count === 1 ? '' : 's'}.`);
  await followOrDetach(client, task, flags);
}

const NEEDS_COMMAND = 'Put the command after --, as in: merv-sandboxes submit --gpu h100 -- python train.py';
/** Such as `$LR` or `${LR}`, as a word or within one. */
const VARIABLE = /\$\{?([A-Za-z_]\w*)/g;

/** The `--` is needed, or a flag of the command's own, such as --gpus, could choose the machines. */
function parseCommand(words: string[]): string[] {
  const { before, after } = splitAtDashes(words);
  if (before.length > 0) throw new Error(NEEDS_COMMAND);
  return after;
}

/** Several words reach the program unchanged, so every trial would get the text `$LR`, and all would do the same. */
function requireVariablesExpand(words: string[], { matrix = {} }: SubmitFlags): void {
  const runsShell = words.some((word) => /(^|\/)(ba|da|z)?sh$/.test(word));
  if (words.length < 2 || runsShell) return;
  const names = words.flatMap((word) => [...word.matchAll(VARIABLE)].map(([, name = '']) => name));
  const unexpanded = names.find((name) => Object.hasOwn(matrix, name) || name.startsWith('MERV_'));
  if (!unexpanded) return;
  throw new Error(
    `$${unexpanded} would reach the program as that text. Put the whole command in one pair of single quotes.`,
  );
}

function toFields(words: string[], flags: SubmitFlags): Fields {
  requireVariablesExpand(words, flags);
  return {
    ...toOfferFilters(flags),
    command: toShellLine(words).trim() ? toShellLine(words) : undefined,
    name: flags.name,
    experiment_id: flags.experiment,
    matrix: flags.matrix,
    setup: flags.setup,
    image: flags.image,
    registry_secret: flags.registrySecret,
    env: flags.env,
    secrets: flags.secret?.map((name) => name.trim()),
    timeout_seconds: flags.timeout,
    stall_timeout_seconds: flags.stallTimeout,
    stop_grace_seconds: flags.stopGrace,
    save_every_seconds: flags.saveEvery,
    retries: flags.retries,
    max_recoveries: flags.maxRecoveries,
    max_machines: flags.machines,
    budget_usd: flags.budget,
    gpus_per_trial: flags.gpusPerTrial,
    trials_per_machine: flags.trialsPerMachine,
    instance_type: flags.type,
    max_price_usd_per_hour: flags.maxPrice,
    wait_for_capacity_seconds: flags.waitForCapacity,
  } satisfies Partial<Request>;
}

/** A flag replaces the file's value. Lists are joined, and `env` and `matrix` are merged by name. */
function mergeFields(fromFile: Fields, fromFlags: Fields): Fields {
  const merged = { ...fromFile };
  for (const [name, value] of Object.entries(fromFlags)) {
    const earlier = fromFile[name];
    if (Array.isArray(value)) merged[name] = [earlier ?? [], value].flat();
    else if (typeof value === 'object' && typeof earlier === 'object') merged[name] = { ...earlier, ...value };
    else if (value !== undefined) merged[name] = value;
  }
  return merged;
}
