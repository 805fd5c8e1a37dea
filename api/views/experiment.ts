import { z } from 'zod';
import { ExperimentStatus } from '../../contract/project';
import { iso } from '../../contract/time';
import type { ExperimentReport, ExperimentSummary } from '../../operations/projects/experiments';
import { roundUsd } from '../../store/spend/ledger';

export const ExperimentReply = z.object({
  experiment_id: z.string(),
  status: ExperimentStatus,
  allows_execution: z.boolean(),
  sandbox_uids: z.array(z.string()),
  cost_usd: z.number(),
  events: z.array(
    z.object({
      type: z.string(),
      status: ExperimentStatus,
      at: z.string(),
      evidence: z.unknown().optional(),
      job_id: z.string().optional(),
      sandbox_uid: z.string().optional(),
    }),
  ),
});

export const toExperimentReply = (report: ExperimentReport): z.infer<typeof ExperimentReply> => ({
  experiment_id: report.id,
  status: report.status,
  allows_execution: report.allowsExecution,
  sandbox_uids: report.sandboxUids,
  cost_usd: roundUsd(report.costUsd),
  events: report.events.map((event) => ({ ...event, at: iso(event.at) })),
});

export const ListedExperiment = ExperimentReply.omit({ events: true }).extend({
  sandbox_uids: z.array(z.string()).describe('The live ones.'),
  last_used_at: z.string(),
});

export const toListedExperiment = (summary: ExperimentSummary): z.infer<typeof ListedExperiment> => ({
  experiment_id: summary.id,
  status: summary.status,
  allows_execution: summary.allowsExecution,
  sandbox_uids: summary.sandboxUids,
  cost_usd: roundUsd(summary.costUsd),
  last_used_at: iso(summary.usedAt),
});
