import { invalid, Refusal } from '../../contract/errors';
import { newId } from '../../contract/ids';
import { type ImageRequest, unlessNone } from '../../contract/image';
import { requireWithin } from '../../contract/input';
import { WORKSPACE } from '../../contract/lease';
import { LIMITS } from '../../contract/limits';
import { withUnixLineEnds } from '../../contract/line-ends';
import type { Filters } from '../../contract/offer';
import { DEFAULT_SAVE_SECONDS } from '../../contract/saving';
import {
  DEFAULT_STALL_TIMEOUT_SECONDS,
  type Slots,
  type TaskSpec,
  TRIAL_VARIABLES,
  type Values,
} from '../../contract/task';
import { checkFiles } from '../../machine/files/write';
import type { NewTask, TaskRow } from '../../store/tasks/tasks';
import type { ProjectContext, Repeatable } from '../context';
import { openRegistryLogin } from '../jobs/image';
import { nameAfterCommand, openJobSecrets } from '../jobs/launch';
import { pickFilters } from '../leases/rent-request';
import { withCanonicalProvider } from '../providers/names';
import { type InputRequest, renewInputs, resolveInputs } from './inputs';
import { baseReserveMs, requireRentable } from './machines';
import { listParams, type TrialsRequest, variableBytes } from './params';

/** Room in each attempt's environment for the variables that the service adds. */
const SERVICE_VARIABLES_BYTES = 5000;
const GPU_VARIABLES = ['CUDA_VISIBLE_DEVICES', 'ROCR_VISIBLE_DEVICES'];

export interface SubmitRequest extends Filters, ImageRequest, TrialsRequest, Repeatable {
  command: string;
  name?: string;
  experiment_id?: string;
  env: Record<string, string>;
  secrets?: string[];
  timeout_seconds: number;
  stall_timeout_seconds?: number;
  stop_grace_seconds?: number;
  save_every_seconds?: number;
  instance_type?: string;
  max_price_usd_per_hour?: number;
  files?: Record<string, string>;
  inputs?: InputRequest[];
  setup?: string;
  max_machines: number;
  gpus_per_trial?: number;
  trials_per_machine?: number;
  budget_usd?: number;
  retries: number;
  max_recoveries: number;
  wait_for_capacity_seconds: number;
}

/** Checks that a task can work, writes it with its trials, and starts its workflow. A repeat gives the same task. */
export async function submitTask(
  context: ProjectContext,
  { idempotency_key, ...asGiven }: SubmitRequest,
): Promise<TaskRow> {
  const { store, workflows, project } = context;
  const request = withCanonicalProvider({
    ...asGiven,
    image: unlessNone(asGiven.image),
    command: withUnixLineEnds(asGiven.command),
    setup: asGiven.setup && withUnixLineEnds(asGiven.setup),
  });
  const call = store.calls.describe(project.id, 'task.submit', idempotency_key, withoutDefaults(request));
  const id = (await store.calls.find(call))?.id ?? (await store.tasks.create(await draftTask(context, request), call));
  const task = await store.tasks.get(id);
  // A repeat wakes the workflow too, because the call that wrote the task may have got no further.
  if (task.finished_at === null) await workflows.wakeTask(task);
  return task;
}

/** Leaves out each optional field that only spells out its default, for the request's fingerprint. */
function withoutDefaults(request: SubmitRequest): object {
  const isDefault: Record<string, boolean> = {
    name: request.name === nameAfterCommand(request.command),
    trials_per_machine: request.trials_per_machine === 1,
    stall_timeout_seconds: request.stall_timeout_seconds === DEFAULT_STALL_TIMEOUT_SECONDS,
    save_every_seconds: request.save_every_seconds === DEFAULT_SAVE_SECONDS,
  };
  const isEmpty = (value: unknown): boolean => typeof value === 'object' && Object.keys(value ?? {}).length === 0;
  const meant = Object.entries(request).filter(([name, value]) => !isDefault[name] && !isEmpty(value));
  // The order of a matrix's names decides the order of the trials.
  return { ...Object.fromEntries(meant), matrixOrder: Object.keys(request.matrix ?? {}) };
}

async function draftTask(context: ProjectContext, request: SubmitRequest): Promise<NewTask> {
  const { command, setup, env, files = {} } = request;
  requireWithin('command', command, LIMITS.commandBytes, 'Put it in a script in files.');
  requireWithin('setup', setup ?? '', LIMITS.commandBytes, 'Put it in a script in files.');
  checkFiles(WORKSPACE, files);
  const trials = listParams(request);
  requireUsableVariables(request, trials);
  await openJobSecrets(context, request);
  await openRegistryLogin(context, request);

  const slots = chooseSlots(request);
  const spec: TaskSpec = {
    command,
    setup,
    secrets: request.secrets,
    image: request.image,
    registrySecret: request.registry_secret,
    timeoutSeconds: request.timeout_seconds,
    stallTimeoutSeconds: request.stall_timeout_seconds ?? DEFAULT_STALL_TIMEOUT_SECONDS,
    stopGraceSeconds: request.stop_grace_seconds,
    saveEverySeconds: request.save_every_seconds,
    filters: chooseFilters(request),
    instanceType: request.instance_type,
    maxPriceUsdPerHour: request.max_price_usd_per_hour,
    inputs: await resolveInputs(context, request.inputs),
    hasFiles: Object.keys(files).length > 0,
    slots,
    maxMachines: request.max_machines,
    retries: request.retries,
    maxRecoveries: request.max_recoveries,
    waitForCapacitySeconds: request.wait_for_capacity_seconds,
  };
  const task = {
    id: newId('tsk'),
    project_id: context.project.id,
    experiment_id: request.experiment_id ?? null,
    name: request.name ?? nameAfterCommand(command),
    spec,
    budget_usd: request.budget_usd ?? null,
    reserve_ms: baseReserveMs(context, spec),
  };
  await requireRentable(context, task);
  await renewInputs(context, spec);
  return { ...task, trials, env, files };
}

function chooseSlots({ gpus_per_trial, trials_per_machine }: SubmitRequest): Slots {
  if (gpus_per_trial === undefined) return { trialsPerMachine: trials_per_machine ?? 1 };
  if (trials_per_machine !== undefined) throw invalid('gpus_per_trial', 'give either it or trials_per_machine.');
  return { gpusPerTrial: gpus_per_trial };
}

/** With nothing to go by, the cheapest machine of all would be rented, which is never the one that was meant. */
function chooseFilters(request: SubmitRequest): Filters {
  const { gpus_per_trial, instance_type } = request;
  const filters = pickFilters(request);
  if (gpus_per_trial) filters.gpu_count = Math.max(filters.gpu_count ?? 0, gpus_per_trial);
  const { region: _anywhere, market: _either, ...narrowing } = filters;
  if (instance_type !== undefined || Object.values(narrowing).some(Boolean)) return filters;
  throw invalid('gpu', 'say what to rent: give it, a provider, an instance_type or a minimum such as cpu.');
}

/** Each name must mean one thing in an attempt's environment, and all of them must fit there. */
function requireUsableVariables({ env, secrets = [], matrix, gpus_per_trial }: SubmitRequest, trials: Values[]): void {
  const paramsField = matrix ? 'matrix' : 'trials';
  const paramNames = new Set(trials.flatMap((params) => Object.keys(params)));
  const reserved = [...TRIAL_VARIABLES, ...(gpus_per_trial ? GPU_VARIABLES : [])];
  const namesByField = { env: Object.keys(env), secrets, [paramsField]: [...paramNames] };
  for (const [field, names] of Object.entries(namesByField)) {
    const taken = names.find((name) => reserved.includes(name));
    if (taken) throw invalid(field, `the service sets ${taken} for each trial. Choose another name.`);
  }
  const givenTwice = secrets.find((name) => paramNames.has(name));
  if (givenTwice) throw invalid('secrets', `${givenTwice} is a param too. Give it once.`);

  const countBytes = (values: Values): number =>
    Object.entries(values).reduce((sum, [name, value]) => sum + variableBytes(name, value), 0);
  const room = LIMITS.envBytes - SERVICE_VARIABLES_BYTES - countBytes(env);
  if (trials.every((params) => countBytes(params) <= room)) return;
  const field = room < 0 ? 'env' : paramsField;
  const limit = LIMITS.envBytes - SERVICE_VARIABLES_BYTES;
  const message = `${field}: a trial's env and params may have at most ${limit} bytes. Put large values in files.`;
  throw new Refusal('too_large', message, { field });
}
