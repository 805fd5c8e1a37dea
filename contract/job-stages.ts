/**
 * Where a job is in its life. Callers see only its `state`, which is coarser: they are never shown a job that is
 * `proposed` or `withdrawn`, and one that is `saving` is still `running` until its outputs are stored.
 */
export const JOB_STAGES = [
  /** It is stored, and its lease has not taken it on yet. */
  'proposed',
  /** Its lease has taken it on, and it has not been seen running. */
  'queued',
  'running',
  /** Its command has ended and its outcome is known, but its `outputs` are still being saved. */
  'saving',
  /** It has its outcome, which never changes. */
  'ended',
  /** Its lease never took it on, so it never ran. Its row is deleted. */
  'withdrawn',
] as const;
export type JobStage = (typeof JOB_STAGES)[number];

/** Asking to cancel moves no job: it leaves a mark, and the job ends once its processes have been stopped. */
export const JOB_EVENTS = ['accept', 'withdraw', 'start', 'hold_ending', 'finish', 'ask_cancel'] as const;
export type JobEvent = (typeof JOB_EVENTS)[number];

/** The two ways in. The service proposes the jobs that it starts, and adopts those that `merv_run` has started. */
export const FIRST_JOB_STAGE = { propose: 'proposed', adopt: 'running' } as const satisfies Record<string, JobStage>;

/**
 * Every move that a job can make. The store ignores an event that is not listed for the job's stage, which is what
 * makes a repeated or late write harmless. `docs/jobs.md` draws this table, and a test keeps the two alike.
 */
export const JOB_TRANSITIONS: Record<JobStage, Partial<Record<JobEvent, JobStage>>> = {
  proposed: { accept: 'queued', withdraw: 'withdrawn', ask_cancel: 'proposed' },
  // A short command has ended before anyone sees it running.
  queued: { start: 'running', hold_ending: 'saving', finish: 'ended', ask_cancel: 'queued' },
  running: { hold_ending: 'saving', finish: 'ended', ask_cancel: 'running' },
  // The watch and the job's workflow may both have read the ending.
  saving: { hold_ending: 'saving', finish: 'ended', ask_cancel: 'saving' },
  ended: {},
  withdrawn: {},
};

export const stagesAllowing = (event: JobEvent): JobStage[] =>
  JOB_STAGES.filter((stage) => JOB_TRANSITIONS[stage][event] !== undefined);
