import { z } from 'zod';

const WEEK_SECONDS = 7 * 86_400;
const LONGEST_BACKSTOP_SECONDS = 30 * 86_400;
const usd = z.number().min(0);

/** A project's rules. A limit that is null does not apply. */
export const ProjectRules = z.object({
  require_approval: z.boolean().describe('Experiments start as planned, and need `approve`.'),
  paused: z.boolean().describe('Refuses requests and extensions.'),
  max_lifetime_seconds: z.int().min(0).nullable().describe('The longest lease, extensions included.'),
  max_sandboxes: z.int().min(0).nullable().describe('Machines that are not terminated.'),
  daily_limit_usd: usd.nullable(),
  monthly_limit_usd: usd.nullable(),
  experiment_limit_usd: usd.nullable().describe('For each experiment. It never resets.'),
  max_price_usd_per_hour: usd.nullable(),
  max_save_seconds: z.int().min(0).max(WEEK_SECONDS).describe('How long past its grace a machine is held for a save.'),
  backstop_seconds: z
    .int()
    .min(0)
    .max(LONGEST_BACKSTOP_SECONDS)
    .describe('How long past its expiry a machine with results to keep waits for a service that is off.'),
  rescue_mib: z.int().min(0).describe('The most that a rescue keeps. 0 turns rescues off.'),
});
export type ProjectRules = z.infer<typeof ProjectRules>;

export const DEFAULT_RULES: ProjectRules = {
  require_approval: false,
  paused: false,
  max_lifetime_seconds: 7 * 86_400,
  max_sandboxes: 50,
  daily_limit_usd: null,
  monthly_limit_usd: null,
  experiment_limit_usd: null,
  max_price_usd_per_hour: null,
  max_save_seconds: 6 * 3600,
  backstop_seconds: 86_400,
  rescue_mib: 1024,
};

/** What a cloud may spend in a day until its owner says otherwise. */
export const DEFAULT_CLOUD_DAILY_USD = 100;

export const ExperimentStatus = z.enum(['planned', 'running', 'interrupted', 'complete']);
export type ExperimentStatus = z.infer<typeof ExperimentStatus>;

/** Whether an experiment may rent and run. Where approval is required, an interrupted one must be retried first. */
export const allowsExecution = (status: ExperimentStatus, rules: ProjectRules): boolean =>
  status === 'running' || (status === 'interrupted' && !rules.require_approval);
