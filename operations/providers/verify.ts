import type { Change } from '../../contract/change';
import { inTime } from '../../contract/in-time';
import type { Account } from '../../contract/machine';
import { explainCredentialVariables } from '../../providers/deployment';
import { ProviderError } from '../../providers/provider';
import type { ProjectProvider } from '../../store/records/accounts';
import type { ProjectContext } from '../context';
import { resolveProvider } from './names';
import { loadProvider } from './read';

/** Short enough that a call can still say which cloud was silent before its own time is up. */
const VERIFY_MS = 28_000;

export interface Verification {
  provider: string;
  /** Absent if the credentials work. */
  problem?: string;
}

/** Asks a cloud whether the project's stored credentials work, and notes the answer. */
export async function verifyProvider(context: ProjectContext, typedName: string): Promise<Verification> {
  const definition = resolveProvider(typedName);
  const provider = definition.name;
  const { row, account } = await loadProvider(context, provider);
  if (!account) {
    const problem = definition.credentialVariables
      ? explainCredentialVariables(definition)
      : 'It is not configured. Use provider.configure.';
    return { provider, problem };
  }
  const trial = await tryAccount(context, account);
  await context.store.accounts.configure(row, toVerifiedColumns(trial));
  return { provider, problem: describeProblem(trial) };
}

/** What a cloud said to an account. Both are absent if all is well. */
export interface Trial {
  failure?: ProviderError;
  /** A fault that leaves the rest of the account usable, such as one host that is off. */
  warning?: string;
}

export const describeProblem = ({ failure, warning }: Trial): string | undefined => failure?.message ?? warning;

export function toVerifiedColumns(trial: Trial): Pick<ProjectProvider, 'verified_at' | 'verify_error'> {
  const problem = describeProblem(trial);
  return problem ? { verified_at: null, verify_error: problem } : { verified_at: Date.now(), verify_error: null };
}

/** A verification, for the audit log. */
export const describeVerification = (problem: string | undefined): Change => ({
  field: 'verification',
  old: null,
  new: problem ? 'failed' : 'passed',
});

export async function tryAccount({ clouds, settings }: ProjectContext, account: Account): Promise<Trial> {
  if (settings.providersOff.includes(account.provider)) {
    const message = `This service offers no ${account.provider} machines. Start it with MERV_LOCAL_PROVIDER=true.`;
    return { failure: new ProviderError('invalid', message) };
  }
  const trial: Trial = {};
  const noteWarning = (warning: string): void => {
    trial.warning = warning;
  };
  try {
    await inTime(clouds.connect(account).verify(noteWarning), VERIFY_MS);
    return trial;
  } catch (error) {
    if (error instanceof ProviderError) return { failure: error };
    return { failure: new ProviderError('unavailable', `${account.provider} did not answer in time.`) };
  }
}
