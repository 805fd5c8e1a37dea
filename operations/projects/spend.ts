import { DAY_MS } from '../../contract/limits';
import type { SpotTotals, Totals } from '../../store/spend/books';
import {
  ALWAYS,
  dayContaining,
  dayName,
  latestPrice,
  monthContaining,
  periodsTouchedBy,
} from '../../store/spend/ledger';
import { listStandings, type Standing } from '../../store/spend/limits';
import type { ProjectContext, ServiceContext } from '../context';

const MOST_EXPERIMENTS = 50;

/** All amounts are in USD, and not rounded. */
export interface SpendReport {
  today: Totals;
  month: Totals;
  allTime: Totals;
  usdPerHour: number;
  spot: SpotTotals;
  byDay: (Totals & { day: string })[];
  byProvider: (Totals & { provider: string })[];
  /** For all time. */
  byExperiment: (Totals & { id: string })[];
  experimentLimit: number | null;
  limits: Standing[];
}

/** What the project has spent and committed over the last `days` UTC days, today included. */
export async function reportSpend({ store, settings, project }: ProjectContext, days: number): Promise<SpendReport> {
  const now = Date.now();
  const today = dayContaining(now);
  const month = monthContaining(now);
  const from = today.to - days * DAY_MS;
  const books = await store.spend.books(project.id, 0);
  const projectProviders = await store.accounts.listProjectProviders(project.id, settings);
  const experiments = await store.spend.experiments(project.id, books, MOST_EXPERIMENTS);

  // Leases reach into days to come. Admission counts those days, so the report shows them.
  const lastCommitment = Math.max(today.from, ...books.open.map(({ to }) => to));
  const period = { from, to: dayContaining(lastCommitment).to };
  const providers = [...new Set([...books.open, ...books.closed].map(({ provider }) => provider))].sort();
  return {
    today: books.totals(today),
    month: books.totals(month),
    allTime: books.totals(ALWAYS),
    usdPerHour: books.open.reduce((sum, { price }) => sum + latestPrice(price), 0),
    spot: books.spotTotals(period),
    byDay: periodsTouchedBy(period, dayContaining).map((day) => ({ day: dayName(day.from), ...books.totals(day) })),
    byProvider: providers.map((provider) => ({ provider, ...books.totals(period, provider) })),
    byExperiment: experiments.map((experiment) => ({ id: experiment.id, ...books.experimentTotals(experiment) })),
    experimentLimit: project.rules.experiment_limit_usd,
    limits: listStandings(project, projectProviders, books),
  };
}

export interface ProjectSpend {
  projectId: string;
  today: Totals;
  month: Totals;
  /** What its live machines will still cost, on any day, if each runs until its expiry. */
  committed: number;
}

export async function listSpendByProject({ store }: ServiceContext, projectIds: string[]): Promise<ProjectSpend[]> {
  const spends: ProjectSpend[] = [];
  for (const projectId of projectIds) {
    const books = await store.spend.books(projectId, monthContaining(Date.now()).from);
    spends.push({
      projectId,
      today: books.totals(dayContaining(books.now)),
      month: books.totals(monthContaining(books.now)),
      committed: books.totals(ALWAYS).committed,
    });
  }
  return spends;
}
