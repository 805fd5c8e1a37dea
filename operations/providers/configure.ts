import type { z } from 'zod';
import { type Change, listChanges, secretChange } from '../../contract/change';
import { invalid, Refusal } from '../../contract/errors';
import { inputSchema, nearestName, parseInput } from '../../contract/input';
import type { Account } from '../../contract/machine';
import { explainCredentialVariables } from '../../providers/deployment';
import type { ProviderDefinition } from '../../providers/provider';
import type { ProjectProvider } from '../../store/records/accounts';
import type { ProjectContext } from '../context';
import { reviewBackstops } from '../leases/review-backstops';
import { noteOperatorAction } from '../projects/audit';
import { resolveProvider } from './names';
import { loadProvider, type ProviderStatus, readProviderStatus } from './read';
import { describeProblem, describeVerification, type Trial, toVerifiedColumns, tryAccount } from './verify';

export interface ConfigureRequest {
  provider: string;
  credentials?: Record<string, unknown>;
  /** Merged into the stored ones. */
  settings?: Record<string, unknown>;
  enabled?: boolean;
  daily_limit_usd?: number;
  /** Any of `daily_limit_usd`, `credentials`, `settings`, or the name of one setting. */
  clear: string[];
}

const fieldNames = (type: z.ZodType): string[] => Object.keys(inputSchema(type).properties ?? {});

/** An account is verified before it comes into use, and nothing is changed if that fails. */
export async function configureProvider(
  context: ProjectContext,
  request: ConfigureRequest,
): Promise<ProviderStatus & { changed: Change[] }> {
  const { store } = context;
  const definition = resolveProvider(request.provider);
  const { row, account: oldAccount } = await loadProvider(context, definition.name);
  checkRequest(definition, oldAccount, request);
  const account = applyToAccount(context, definition, oldAccount, request);
  const isOtherAccount = account?.id !== oldAccount?.id;

  const changes: Partial<ProjectProvider> = {};
  if (isOtherAccount) {
    changes.account_id = account?.id ?? null;
    changes.verified_at = null;
    changes.verify_error = null;
  }
  if (!account) changes.enabled = 0;
  else if (request.enabled !== undefined) changes.enabled = request.enabled ? 1 : 0;
  if (request.clear.includes('daily_limit_usd')) changes.daily_limit_usd = null;
  else if (request.daily_limit_usd !== undefined) changes.daily_limit_usd = request.daily_limit_usd;

  const replacesEnabledAccount = isOtherAccount && row.enabled === 1;
  const comesIntoUse = request.enabled ?? replacesEnabledAccount;
  if (account && comesIntoUse) Object.assign(changes, toVerifiedColumns(await requireWorkingAccount(context, account)));
  if (account) await store.accounts.save(account);
  await store.accounts.configure(row, changes);
  if (changes.daily_limit_usd !== undefined) await reviewBackstops(context);
  const changed = listChanges(toSettings(row, oldAccount), toSettings({ ...row, ...changes }, account));
  if (request.credentials) changed.push(secretChange('credentials', 'set'));
  if (request.clear.includes('credentials')) changed.push(secretChange('credentials', 'removed'));
  return { ...(await readProviderStatus(context, definition)), changed };
}

const toSettings = ({ enabled, daily_limit_usd }: ProjectProvider, account?: Account): Record<string, unknown> => ({
  ...(account?.settings as object | undefined),
  enabled: enabled === 1,
  daily_limit_usd,
});

/** Verifies the account as the request would leave it, and stores nothing of it. Gives what is wrong, if anything. */
export async function tryConfiguration(
  context: ProjectContext,
  request: ConfigureRequest,
): Promise<string | undefined> {
  const definition = resolveProvider(request.provider);
  const { account: oldAccount } = await loadProvider(context, definition.name);
  checkRequest(definition, oldAccount, request);
  const account = applyToAccount(context, definition, oldAccount, request);
  if (!account) throw invalid('credentials', 'there are none to verify.');
  const problem = describeProblem(await tryAccount(context, account));
  noteOperatorAction(context, {
    tool: 'provider.verify',
    project_id: context.project.id,
    subject: `${definition.name}, as typed`,
    changes: JSON.stringify([describeVerification(problem)]),
  });
  return problem;
}

function checkRequest(
  definition: ProviderDefinition,
  oldAccount: Account | undefined,
  request: ConfigureRequest,
): void {
  const { clear } = request;
  const clearable = ['daily_limit_usd', 'credentials', 'settings', ...fieldNames(definition.settings)];
  const unknown = clear.find((name) => !clearable.includes(name));
  if (unknown) throw invalid('clear', `one name is not known. Did you mean ${nearestName(unknown, clearable)}?`);
  for (const field of ['daily_limit_usd', 'credentials'] as const) {
    if (clear.includes(field) && request[field] !== undefined)
      throw invalid(field, 'it is both set and cleared. Do one.');
  }
  const changesCredentials = !!request.credentials || clear.includes('credentials');
  const lacksCredentials = !oldAccount && needsAccount(request);
  if (definition.credentialVariables && (changesCredentials || lacksCredentials)) {
    throw invalid('credentials', explainCredentialVariables(definition));
  }
}

const needsAccount = ({ enabled, settings }: ConfigureRequest): boolean => !!enabled || !!settings;

/** Gives the account as the request leaves it, not yet saved, or undefined if it is left with no credentials. */
function applyToAccount(
  { store }: ProjectContext,
  definition: ProviderDefinition,
  oldAccount: Account | undefined,
  request: ConfigureRequest,
): Account | undefined {
  const { clear } = request;
  const credentialFields = fieldNames(definition.credentials);
  let credentials = clear.includes('credentials') ? undefined : oldAccount?.credentials;
  if (request.credentials || credentialFields.length === 0) {
    credentials = parseInput(definition.credentials, request.credentials ?? {}, ['credentials']);
  }
  if (credentials === undefined) {
    if (!needsAccount(request)) return undefined;
    throw invalid('credentials', `${definition.name} has none yet. Give ${credentialFields.join(', ')}.`);
  }
  const oldSettings = clear.includes('settings') ? [] : Object.entries(oldAccount?.settings ?? {});
  const keptSettings = Object.fromEntries(oldSettings.filter(([name]) => !clear.includes(name)));
  const settings = parseInput(definition.settings, { ...keptSettings, ...request.settings }, ['settings']);
  return store.accounts.identify(definition.name, credentials, settings);
}

async function requireWorkingAccount(context: ProjectContext, account: Account): Promise<Trial> {
  const { failure, warning } = await tryAccount(context, account);
  if (!failure) return { warning };
  const mayWorkLater = failure.kind === 'unavailable' || failure.kind === 'retry_later';
  throw new Refusal(
    mayWorkLater ? 'unavailable' : 'invalid_input',
    `It could not be verified, so nothing was changed. ${failure.message}`,
    { field: 'credentials' },
  );
}
