import type { Account } from '../../contract/machine';
import { getDefinition } from '../../providers/clouds';
import type { ProviderDefinition } from '../../providers/provider';
import { definitions } from '../../providers/registry';
import { type ProjectProvider, unconfigured } from '../../store/records/accounts';
import type { ProjectContext } from '../context';
import { resolveProvider } from './names';

export interface StoredProvider {
  row: ProjectProvider;
  /** Absent until the provider has credentials. */
  account?: Account;
}

/** How a project has set up one provider. It leaves the credentials out, so it is safe to show. */
export interface ProviderStatus {
  definition: ProviderDefinition;
  configured: boolean;
  enabled: boolean;
  verified_at: number | null;
  verify_error: string | null;
  daily_limit_usd: number | null;
  settings: Record<string, unknown>;
}

export async function loadProvider(
  { store, settings, project }: ProjectContext,
  provider: string,
): Promise<StoredProvider> {
  const rows = await store.accounts.listProjectProviders(project.id, settings);
  const row =
    rows.find((each) => each.provider === provider) ?? unconfigured(project.id, provider, getDefinition(provider));
  return { row, account: row.account_id ? await store.accounts.open(row.account_id) : undefined };
}

export async function readProviderStatus(
  context: ProjectContext,
  definition: ProviderDefinition,
): Promise<ProviderStatus> {
  const { row, account } = await loadProvider(context, definition.name);
  const isOfferedByService = !context.settings.providersOff.includes(row.provider);
  return {
    definition,
    configured: !!account,
    enabled: !!account && row.enabled === 1 && isOfferedByService,
    verified_at: row.verified_at,
    verify_error: row.verify_error,
    daily_limit_usd: row.daily_limit_usd,
    settings: (account?.settings ?? {}) as Record<string, unknown>,
  };
}

/** Gives the provider named, or all. */
export async function listProviders(context: ProjectContext, provider?: string): Promise<ProviderStatus[]> {
  const statuses: ProviderStatus[] = [];
  for (const definition of provider ? [resolveProvider(provider)] : definitions) {
    statuses.push(await readProviderStatus(context, definition));
  }
  return statuses;
}
