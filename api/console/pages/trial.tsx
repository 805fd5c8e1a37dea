import { Hono } from 'hono';
import type { FC } from 'hono/jsx';
import { Refusal } from '../../../contract/errors';
import type { Job } from '../../../contract/job';
import { countTrials, isUnfinished, type Trial } from '../../../contract/task';
import { formatValue, listValueColumns } from '../../../contract/trial-columns';
import { readTrial } from '../../../operations/tasks/read';
import { toJobReply } from '../../views/job';
import { type Env, historyLink } from '../context';
import { renderPage } from '../layout';
import { Action, Card, Empty, Facts, Table, WithNote } from '../parts';
import { ArtifactFiles, listArtifactFiles } from './artifact-files';
import { JOB_COLUMNS, JobLog } from './jobs';
import { MetricCharts, readHistories } from './metric-charts';
import { openTask, StateBadge, trialPath } from './task-parts';

const Attempts: FC<{ path: string; jobs: Job[]; shown?: Job }> = ({ path, jobs, shown }) => (
  <Card id="attempts" title="Attempts" note="The latest comes first." live>
    <Table
      rows={[...jobs].reverse()}
      empty="It has not started."
      columns={[
        {
          title: 'Job',
          cell: ({ job_id, sandbox_uid }) => (
            <WithNote
              note={
                <a href={`machines/${sandbox_uid}`}>
                  <code>{sandbox_uid}</code>
                </a>
              }
            >
              <a
                class="strong"
                href={`${path}?job=${job_id}#log`}
                aria-current={job_id === shown?.job_id ? 'true' : undefined}
              >
                {job_id}
              </a>
            </WithNote>
          ),
        },
        ...JOB_COLUMNS,
      ]}
    />
  </Card>
);

const Values: FC<{ trial: Trial; part: 'params' | 'metrics'; title: string }> = ({ trial, part, title }) => {
  const columns = listValueColumns([trial]).filter((column) => column.part === part);
  return (
    <Card id={`${part}-values`} title={title} live>
      {columns.length === 0 ? (
        <Empty>None.</Empty>
      ) : (
        <Facts items={columns.map((column) => [column.name, <code>{formatValue(trial, column)}</code>])} />
      )}
    </Card>
  );
};

const TrialAction: FC<{ taskId: string; trial: Trial }> = ({ taskId, trial }) => {
  const shared = { of: String(trial.trial), values: { trial: String(trial.trial) } };
  if (trial.state === 'succeeded') return null;
  if (!isUnfinished(trial)) return <Action to={`tasks/${taskId}/resume`} label="Resume trial" primary {...shared} />;
  const confirm = "This stops the trial and keeps its saves. The task's other trials go on.";
  return <Action to={`tasks/${taskId}/cancel`} label="Cancel trial" confirm={confirm} {...shared} />;
};

export const trialRoutes = new Hono<Env>().get('/tasks/:task/trials/:trial{[0-9]+}', async (c) => {
  const { context, row, task } = await openTask(c);
  const number = Number(c.req.param('trial'));
  if (number >= countTrials(task)) throw new Refusal('not_found', 'This task has no such trial.');
  const { trial, attempts } = await readTrial(context, task.task_id, number);
  const jobs = attempts.map((job) => toJobReply(c.var.services.links, job));
  const shown = jobs.find(({ job_id }) => job_id === c.req.query('job')) ?? jobs.at(-1);
  const [charted, files] = await Promise.all([
    readHistories(c, [trial]),
    trial.artifact_id ? listArtifactFiles(context, c.var.services.links, trial.artifact_id) : undefined,
  ]);
  return renderPage(
    c,
    {
      title: `Trial ${number}`,
      section: 'tasks',
      parent: { label: task.name, href: `tasks/${task.task_id}` },
      project: { project_id: row.project_id },
      polls: true,
      lead: <StateBadge state={trial.state} />,
      aside: <TrialAction taskId={task.task_id} trial={trial} />,
    },
    <>
      <div id="detail" class="stack" data-live="">
        {trial.detail && <p class={`notice ${trial.state === 'failed' ? 'bad' : 'warn'}`}>{trial.detail}</p>}
      </div>
      <div class="columns">
        <div class="stack">
          <Attempts path={trialPath(task.task_id, number)} jobs={jobs} shown={shown} />
          <JobLog job={shown} history={shown && historyLink(c, shown.job_id)} />
          <Card id="metrics" title="Metrics">
            <MetricCharts charted={charted} />
          </Card>
          <ArtifactFiles listing={files} />
        </div>
        <div class="stack">
          <Values trial={trial} part="params" title="Params" />
          <Values trial={trial} part="metrics" title="Latest metrics" />
        </div>
      </div>
    </>,
  );
});
