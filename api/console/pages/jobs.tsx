import type { FC } from 'hono/jsx';
import { isOpen, type Job, type JobState, Stream } from '../../../contract/job';
import { formatBytes, formatDuration, humanize, UNKNOWN } from '../format';
import { Action, Badge, Card, type Column, Table, type Tone, When, WithNote } from '../parts';

const TONES: Record<JobState, Tone> = {
  queued: 'quiet',
  running: 'busy',
  succeeded: 'good',
  failed: 'bad',
  timed_out: 'bad',
  cancelled: 'quiet',
};

/** A shorter silence is not worth a mention. */
const QUIET_SHOWN_SECONDS = 60;

const JobBadge: FC<{ job: Job }> = ({ job }) =>
  job.status === 'unknown' ? (
    <Badge tone="warn">Outcome unknown</Badge>
  ) : (
    <Badge tone={TONES[job.state]}>{humanize(job.state)}</Badge>
  );

const describeEnd = ({ reason, exit_code }: Job): string | null =>
  reason === 'exit' ? `Exit code ${exit_code}` : reason && humanize(reason);

const JobNotes: FC<{ job: Job }> = ({ job }) => (
  <>
    <p>{describeEnd(job)}</p>
    {job.cause && <p class="strong">{humanize(job.cause)}</p>}
    {job.quiet_seconds !== null && job.quiet_seconds >= QUIET_SHOWN_SECONDS && (
      <p>Quiet for {formatDuration(job.quiet_seconds * 1000)}</p>
    )}
    {job.detail && <p>{job.detail}</p>}
    {job.saved_bytes > 0 && <p>{formatBytes(job.saved_bytes)} saved</p>}
  </>
);

function runTime({ started_at, finished_at }: Job): string {
  if (!started_at) return UNKNOWN;
  const end = finished_at ? Date.parse(finished_at) : Date.now();
  return formatDuration(end - Date.parse(started_at));
}

export const JOB_COLUMNS: Column<Job>[] = [
  {
    title: 'State',
    kind: 'prose',
    cell: (job) => (
      <WithNote note={<JobNotes job={job} />}>
        <JobBadge job={job} />
      </WithNote>
    ),
  },
  { title: 'Started', cell: (job) => <When at={job.started_at} /> },
  { title: 'Ran for', kind: 'number', cell: runTime },
];

export const JobList: FC<{ jobs: Job[]; shown?: Job; older?: string }> = ({ jobs, shown, older }) => (
  <Card id="jobs" title="Jobs" aside={older && <a href={older}>Older jobs</a>} live>
    <Table
      rows={jobs}
      empty="No job has run. Plain SSH commands leave no record."
      columns={[
        {
          title: 'Job',
          cell: (job) => (
            <WithNote note={<code>{job.job_id}</code>}>
              <a
                class="strong"
                href={`machines/${job.sandbox_uid}?job=${job.job_id}#log`}
                aria-current={job.job_id === shown?.job_id ? 'true' : undefined}
              >
                {job.name}
              </a>
            </WithNote>
          ),
        },
        ...JOB_COLUMNS,
        {
          title: 'Actions',
          kind: 'actions',
          cell: (job) =>
            isOpen(job) && (
              <Action
                to={`machines/${job.sandbox_uid}/jobs/${job.job_id}/cancel`}
                label="Cancel job"
                of={job.job_id}
                confirm="This kills the job's processes. The machine goes on, and still bills."
              />
            ),
        },
      ]}
    />
  </Card>
);

/** `assets/logs.js` fills the panes. The key keeps a refresh from emptying them. */
export const JobLog: FC<{ job?: Job; history?: string }> = ({ job, history }) => (
  <div id="log" class="stack" data-live="" data-key={job?.job_id ?? 'none'}>
    {job && (
      <Card id="output" title={`Log of ${job.name}`} aside={history && <a href={history}>Job's history ↗</a>}>
        {job.image && (
          <p>
            In the image <code>{job.image}</code>
          </p>
        )}
        <div class="terminal">
          <pre class="command">{job.command}</pre>
          {Stream.options.map((stream) => (
            <div data-log={`machines/${job.sandbox_uid}/jobs/${job.job_id}/${stream}`} hidden={stream === 'stderr'}>
              <h3>
                {stream} <span data-state="" />
                <a
                  href={`machines/${job.sandbox_uid}/jobs/${job.job_id}/${stream}/download`}
                  aria-label={`Download ${stream}`}
                >
                  Download
                </a>
              </h3>
              <pre role="log" aria-live="off" aria-label={stream} tabindex={0} />
            </div>
          ))}
        </div>
      </Card>
    )}
  </div>
);
