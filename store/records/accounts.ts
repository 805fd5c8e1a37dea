import type { Expression, ExpressionBuilder, SqlBool } from 'kysely';
import { DAY_MS } from '../../contract/limits';
import type { Account } from '../../contract/machine';
import { DEFAULT_CLOUD_DAILY_USD } from '../../contract/project';
import type { ProviderSettings } from '../../contract/settings';
import type { Db, Tables } from '../db/tables';
import type { Sealer } from '../seal';

export type ProjectProvider = Tables['project_providers'];

/** An account that no project names any more is still swept for this long after its last machine. */
const SWEPT_AFTER_USE_MS = 2 * DAY_MS;
/** This is longer than any call takes between reading or saving an account and writing the row that names it. */
const ERASED_AFTER_MS = 120_000;

type AccountQuery = ExpressionBuilder<Tables, 'accounts'>;

/** A project names the account, or it has had a machine lately. */
function isNeeded({ or, exists, selectFrom }: AccountQuery): Expression<SqlBool> {
  const leases = selectFrom('leases').select('leases.id').whereRef('account_id', '=', 'accounts.id');
  return or([
    exists(selectFrom('project_providers').select('project_id').whereRef('account_id', '=', 'accounts.id')),
    exists(leases.where('terminated_at', 'is', null)),
    exists(leases.where('terminated_at', '>', Date.now() - SWEPT_AFTER_USE_MS)),
  ]);
}

/** A stray machine keeps its account too, but not for ever: revoked credentials would never see it go. */
function isInUse(where: AccountQuery): Expression<SqlBool> {
  const { and, or, exists, selectFrom } = where;
  const hasStrays = or([
    exists(selectFrom('orphans').select('name').whereRef('account_id', '=', 'accounts.id')),
    exists(selectFrom('removals').select('name').whereRef('account_id', '=', 'accounts.id')),
  ]);
  const wasNeededLately = or([
    where('unneeded_since', 'is', null),
    where('unneeded_since', '>', Date.now() - SWEPT_AFTER_USE_MS),
  ]);
  return or([isNeeded(where), and([hasStrays, wasNeededLately])]);
}

/** The row of a provider that the project has not set up. The third argument is the provider's definition. */
export const unconfigured = (
  project_id: string,
  provider: string,
  { noDefaultDailyLimit = false } = {},
): ProjectProvider => ({
  project_id,
  provider,
  account_id: null,
  enabled: 0,
  daily_limit_usd: noDefaultDailyLimit ? null : DEFAULT_CLOUD_DAILY_USD,
  verified_at: null,
  verify_error: null,
});

/** Cloud credentials, sealed, and which project uses which. */
export class Accounts {
  constructor(
    private readonly db: Db,
    private readonly sealer: Sealer,
  ) {}

  /** Gives these credentials and settings their account id, without storing them. */
  identify(provider: string, credentials: unknown, settings: unknown): Account {
    return {
      id: `acc_${this.sealer.sign('account', provider, credentials, settings)}`,
      provider,
      credentials,
      settings,
    };
  }

  async save({ id, provider, credentials, settings }: Account): Promise<void> {
    const sealed = this.sealer.seal(credentials, id);
    await this.db
      .insertInto('accounts')
      .values({ id, provider, sealed, settings: JSON.stringify(settings), created_at: Date.now() })
      .onConflict((conflict) => conflict.column('id').doUpdateSet({ unneeded_since: null }))
      .execute();
  }

  async open(id: string): Promise<Account> {
    const row = await this.db.selectFrom('accounts').selectAll().where('id', '=', id).executeTakeFirstOrThrow();
    return {
      id,
      provider: row.provider,
      credentials: this.sealer.open(row.sealed, id),
      settings: JSON.parse(row.settings),
    };
  }

  /** A project's providers, with the credentials that the deployment's variables give today. */
  async listProjectProviders(
    projectId: string,
    settings: Pick<ProviderSettings, 'providerCredentials'>,
  ): Promise<ProjectProvider[]> {
    const { providerCredentials } = settings;
    let rows = await this.storedRows(projectId);
    for (const [provider, credentials] of Object.entries(providerCredentials)) {
      if (credentials) rows = await this.adoptCredentials(projectId, provider, credentials, rows);
    }
    const areVariablesUnset = (row: ProjectProvider): boolean => providerCredentials[row.provider] === null;
    return rows.map((row) => (areVariablesUnset(row) ? { ...row, account_id: null, enabled: 0 } : row));
  }

  private storedRows(projectId: string): Promise<ProjectProvider[]> {
    return this.db.selectFrom('project_providers').selectAll().where('project_id', '=', projectId).execute();
  }

  /** Credentials from variables are stored too, so that a machine keeps those that rented it. Gives the rows after. */
  private async adoptCredentials(
    projectId: string,
    provider: string,
    credentials: object,
    rows: ProjectProvider[],
  ): Promise<ProjectProvider[]> {
    const storedId = rows.find((row) => row.provider === provider)?.account_id;
    const settings = storedId ? (await this.open(storedId)).settings : {};
    const account = this.identify(provider, credentials, settings);
    if (storedId === account.id) return rows;
    await this.save(account);
    await this.configure(
      { ...unconfigured(projectId, provider), enabled: 1 },
      { account_id: account.id, verify_error: null },
    );
    return this.storedRows(projectId);
  }

  /** The accounts in which a project may rent. */
  async listEnabled(projectId: string, settings: ProviderSettings): Promise<Account[]> {
    const rows = await this.listProjectProviders(projectId, settings);
    const usable = rows.filter(({ enabled, provider }) => enabled && !settings.providersOff.includes(provider));
    return Promise.all(usable.flatMap(({ account_id }) => (account_id ? this.open(account_id) : [])));
  }

  async projectsUsing(accountId: string): Promise<string[]> {
    const query = this.db.selectFrom('project_providers').select('project_id').where('account_id', '=', accountId);
    return (await query.execute()).map(({ project_id }) => project_id);
  }

  /** Changes only what `changes` names, so that two operators' edits do not undo each other. */
  async configure(initial: ProjectProvider, changes: Partial<ProjectProvider>): Promise<void> {
    await this.db
      .insertInto('project_providers')
      .values({ ...initial, ...changes })
      .onConflict((conflict) =>
        conflict.columns(['project_id', 'provider']).doUpdateSet({ provider: initial.provider, ...changes }),
      )
      .execute();
  }

  /** The accounts that could hold a machine of ours. */
  listInUse(): Promise<{ id: string; provider: string }[]> {
    return this.db.selectFrom('accounts').select(['id', 'provider']).where(isInUse).execute();
  }

  /** Erases the credentials that are out of use now, and that an earlier call found unneeded too. */
  async eraseUnneeded(): Promise<void> {
    const accounts = this.db.updateTable('accounts');
    await accounts.set({ unneeded_since: null }).where('unneeded_since', 'is not', null).where(isNeeded).execute();
    await accounts
      .set({ unneeded_since: Date.now() })
      .where('unneeded_since', 'is', null)
      .where((where) => where.not(isNeeded(where)))
      .execute();
    await this.db
      .deleteFrom('accounts')
      .where('unneeded_since', '<', Date.now() - ERASED_AFTER_MS)
      .where((where) => where.not(isInUse(where)))
      .execute();
  }
}
