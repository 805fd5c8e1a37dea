import { invalid } from '../../contract/errors';
import { newId } from '../../contract/ids';
import { type ImageRequest, REGISTRY_LOGIN } from '../../contract/image';
import { requireWithin } from '../../contract/input';
import { WORKSPACE } from '../../contract/lease';
import { LIMITS } from '../../contract/limits';
import { withUnixLineEnds } from '../../contract/line-ends';
import { DEFAULT_SAVE_SECONDS } from '../../contract/saving';
import { looksSecret } from '../../contract/variables';
import { machinePath } from '../../machine/files/paths';
import { secretSpellings } from '../../machine/runner/mask';
import { toTrace } from '../../machine/runner/traces';
import type { JobRow, NewJob } from '../../store/records/jobs';
import type { ProjectContext, Repeatable } from '../context';
import { requireRunning } from '../leases/current-state';
import { actingExperiment, resolveTarget, type Target } from '../leases/target';
import { openSecrets } from '../projects/secrets';
import { chooseImage, openRegistryLogin, planContainer } from './image';
import { asPartOfTask, describeTaskCall, type PartOfTask, resubmitJob, submitJob } from './submit';

const DEFAULT_NAME_LENGTH = 60;
/** A command can be very long, and only its start is looked at for a name. */
const NAME_SOURCE_LENGTH = 1000;

type Variables = Record<string, string>;

export interface LaunchRequest extends Target, ImageRequest, Repeatable {
  command: string;
  name?: string;
  cwd?: string;
  /** 0 for no timeout. */
  timeout_seconds: number;
  /** 0 or absent for none. */
  stall_timeout_seconds?: number;
  outputs?: string;
  save_every_seconds?: number;
  stop_grace_seconds?: number;
  env: Variables;
  /** Names of the project's secrets. */
  secrets?: string[];
}

/** Starts a command on a running machine. A repeat gives the same job, and never runs it again. */
export async function launchJob(
  context: ProjectContext,
  { idempotency_key, ...asTyped }: LaunchRequest,
  part?: PartOfTask,
): Promise<JobRow> {
  const { store, project } = context;
  const request = { ...asTyped, command: withUnixLineEnds(asTyped.command) };
  requireWithin('command', request.command, LIMITS.commandBytes, 'Put it in a script on the machine.');
  requireVariablesFit('env', request.env, 'Put large values in files.');
  const call = part
    ? describeTaskCall(context, part)
    : store.calls.describe(project.id, 'sandbox.run', idempotency_key, asTyped, withoutDefaults(request));
  const earlier = await store.calls.find(call);
  if (earlier) return resubmitJob(context, earlier, call);
  return submitJob(context, asPartOfTask(await draftJob(context, request), part), call);
}

/** Leaves out each optional field that only spells out its default, for the request's fingerprint. */
function withoutDefaults(request: LaunchRequest): LaunchRequest {
  const { name, cwd = '.', secrets = [] } = request;
  const meaning = { ...request };
  if (name === nameAfterCommand(request.command)) meaning.name = undefined;
  if (machinePath(WORKSPACE, WORKSPACE, cwd, 'cwd') === WORKSPACE) meaning.cwd = undefined;
  if (secrets.length === 0) meaning.secrets = undefined;
  if (meaning.save_every_seconds === DEFAULT_SAVE_SECONDS) meaning.save_every_seconds = undefined;
  if (meaning.stall_timeout_seconds === 0) meaning.stall_timeout_seconds = undefined;
  return meaning;
}

async function draftJob(context: ProjectContext, request: LaunchRequest): Promise<NewJob> {
  const { store, project } = context;
  const { command, env } = request;
  const secrets = await openJobSecrets(context, request);
  const lease = await resolveTarget(context, request);
  const experiment_id = actingExperiment(lease, request);
  await store.experiments.requireExecution(project, experiment_id);
  const running = await requireRunning(context, lease);
  const { workdir } = running;
  const cwd = machinePath(workdir, workdir, request.cwd ?? '.', 'cwd');
  const outputs = request.outputs && machinePath(workdir, cwd, request.outputs, 'outputs');
  const wanted = chooseImage(request, running.state.plan);
  const registryLogin = await openRegistryLogin(context, wanted);
  const container = await planContainer(running, wanted.image, outputs);
  const masked = withSecretsInEnv(registryLogin ? { ...secrets, [REGISTRY_LOGIN]: registryLogin } : secrets, env);
  const id = newId('job');
  return {
    id,
    project_id: project.id,
    sandbox_uid: lease.id,
    experiment_id,
    kind: 'run',
    label: id,
    name: request.name ?? nameAfterCommand(command),
    command,
    spec: {
      cwd,
      timeoutSeconds: request.timeout_seconds,
      stallTimeoutSeconds: request.stall_timeout_seconds,
      outputs,
      container,
      saveEverySeconds: request.save_every_seconds,
      stopGraceSeconds: request.stop_grace_seconds,
      secrets: secrets && Object.keys(secrets),
    },
    secrets: masked,
    traces: masked && secretSpellings(Object.values(masked)).map(toTrace),
    env: Object.keys(env).length > 0 ? env : undefined,
  };
}

/** A job's secrets are what its logs are masked for, so the values of `env` that look secret join them. */
function withSecretsInEnv(secrets: Variables | undefined, env: Variables): Variables | undefined {
  const inEnv = Object.entries(env).filter(([name, value]) => looksSecret(name, value));
  return inEnv.length > 0 ? { ...Object.fromEntries(inEnv), ...secrets } : secrets;
}

export async function openJobSecrets(
  context: ProjectContext,
  request: Pick<LaunchRequest, 'secrets' | 'env'>,
): Promise<Variables | undefined> {
  const { secrets: names = [], env } = request;
  if (names.length === 0) return undefined;
  const givenTwice = names.find((name) => Object.hasOwn(env, name));
  if (givenTwice) throw invalid('secrets', `${givenTwice} is in env too. Give it once.`);
  const secrets = await openSecrets(context, names);
  requireVariablesFit('secrets', secrets, 'Ask for fewer.');
  return secrets;
}

function requireVariablesFit(field: string, variables: Variables, wayOut: string): void {
  const namesAndValues = Object.entries(variables).flat();
  requireWithin(field, namesAndValues.join(''), LIMITS.envBytes, wayOut);
}

export function nameAfterCommand(command: string): string {
  const oneLine = command.trim().slice(0, NAME_SOURCE_LENGTH).replace(/\s+/g, ' ');
  const characters = [...oneLine];
  if (characters.length <= DEFAULT_NAME_LENGTH) return oneLine;
  return `${characters.slice(0, DEFAULT_NAME_LENGTH - 1).join('')}…`;
}
