import { type Change, listChanges } from '../../contract/change';
import { invalid } from '../../contract/errors';
import { requireWithin } from '../../contract/input';
import { LIMITS } from '../../contract/limits';
import { allowsExecution, type ExperimentStatus } from '../../contract/project';
import type { Page } from '../../store/db/page';
import type { Experiments, Transition } from '../../store/records/experiments';
import type { ProjectContext } from '../context';

const MOST_EVENTS = 100;

export interface ExperimentReport {
  id: string;
  status: ExperimentStatus;
  allowsExecution: boolean;
  sandboxUids: string[];
  costUsd: number;
  events: Awaited<ReturnType<Experiments['events']>>;
}

/** Its machines are only the live ones. */
export type ExperimentSummary = Omit<ExperimentReport, 'events'> & { usedAt: number };

export interface TransitionRequest {
  experiment_id: string;
  transition: Transition;
  evidence?: string | Record<string, unknown>;
}

export async function readExperiment({ store, project }: ProjectContext, id: string): Promise<ExperimentReport> {
  const [experiment, attachments, events, books] = await Promise.all([
    store.experiments.get(project.id, id),
    store.attachments.listOfExperiment(project.id, id),
    store.experiments.events(project.id, id, MOST_EVENTS),
    store.spend.books(project.id),
  ]);
  return {
    id,
    status: experiment.status,
    allowsExecution: allowsExecution(experiment.status, project.rules),
    sandboxUids: attachments.map(({ sandbox_uid }) => sandbox_uid),
    costUsd: books.experimentTotals(experiment).accrued,
    events,
  };
}

export async function listExperiments(
  { store, project }: ProjectContext,
  { status, limit, offset }: { status?: ExperimentStatus; limit: number; offset: number },
): Promise<Page<ExperimentSummary>> {
  const [experiments, live, books] = await Promise.all([
    store.experiments.list(project.id, status, limit + 1, offset),
    store.attachments.listLive(project.id),
    store.spend.books(project.id),
  ]);
  const items = experiments.slice(0, limit).map((experiment) => ({
    id: experiment.id,
    status: experiment.status,
    allowsExecution: allowsExecution(experiment.status, project.rules),
    sandboxUids: live
      .filter(({ experiment_id }) => experiment_id === experiment.id)
      .map(({ sandbox_uid }) => sandbox_uid),
    costUsd: books.experimentTotals(experiment).accrued,
    usedAt: experiment.used_at,
  }));
  return { items, next_page: experiments.length > limit ? String(offset + limit) : null };
}

export async function transitionExperiment(
  context: ProjectContext,
  { experiment_id, transition, evidence }: TransitionRequest,
): Promise<ExperimentReport & { changed: Change[] }> {
  const hasEvidence = Object.keys(evidence ?? {}).length > 0;
  if (transition === 'retry_running' && !hasEvidence) {
    throw invalid('evidence', 'retry_running needs it. Say what was lost, and why a rerun is sound.');
  }
  const evidenceText = typeof evidence === 'string' ? evidence : JSON.stringify(evidence ?? {});
  requireWithin('evidence', evidenceText, LIMITS.evidenceBytes, 'Store the rest with artifact.upload.');
  const status = await context.store.experiments.transition(context.project.id, experiment_id, transition, evidence);
  const report = await readExperiment(context, experiment_id);
  return { ...report, changed: listChanges({ status }, { status: report.status }) };
}
