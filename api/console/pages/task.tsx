import { Hono } from 'hono';
import type { FC } from 'hono/jsx';
import { invalid } from '../../../contract/errors';
import {
  countTrials,
  type Failure,
  isSetupFailure,
  isUnfinished,
  type Task,
  TaskState,
  type Trial,
} from '../../../contract/task';
import { listTrials, readTrial } from '../../../operations/tasks/read';
import type { Lease } from '../../../store/records/leases';
import type { TaskRow } from '../../../store/tasks/tasks';
import { toSnapshot } from '../../views/lease';
import { renderScreen } from '../../views/screen';
import { call, cleanAmount, type Env, formReply, historyLink, isBlank, readForm } from '../context';
import { cloudTitle, describeHardware, formatBytes, formatDuration, humanize, pluralize, usd } from '../format';
import { renderPage } from '../layout';
import { LINE_COLOURS } from '../line-chart';
import { Action, Card, Facts, Field, Form, Stats, Submit, Table, When, WithNote } from '../parts';
import { Meter } from './chart';
import { endReason, LeaseBadge } from './lease-parts';
import { MetricCharts, readHistories } from './metric-charts';
import { describeBudget, describeOtherTrials, describeReason, openTask, StateBadge, trialPath } from './task-parts';
import { type TrialsView, TrialTable } from './trial-table';

const TRIALS_SHOWN = 100;
const MACHINES_SHOWN = 20;

const TaskStats: FC<{ task: Task; usdPerHour: number }> = ({ task, usdPerHour }) => {
  const { cost_usd, budget_usd, created_at, finished_at } = task;
  const isSpent = budget_usd !== null && (task.reason === 'spend_limit' || (cost_usd ?? 0) > budget_usd);
  const budget = (
    <>
      {describeBudget(task)}
      {task.on_demand_cost_usd !== undefined && <div>On demand: {usd(task.on_demand_cost_usd)}</div>}
      {budget_usd !== null && <Meter spent={{ accrued_usd: cost_usd ?? 0, committed_usd: 0 }} of={budget_usd} />}
    </>
  );
  return (
    <Stats
      items={[
        {
          label: 'Succeeded',
          value: `${task.counts.succeeded} of ${countTrials(task)}`,
          note: describeOtherTrials(task),
        },
        { label: 'Cost', value: usd(cost_usd), note: budget, tone: isSpent ? 'bad' : undefined },
        { label: 'Live machines', value: String(task.sandbox_uids.length), note: `${usd(usdPerHour)}/h` },
        {
          label: finished_at ? 'Took' : 'Under way for',
          value: formatDuration((finished_at ? Date.parse(finished_at) : Date.now()) - Date.parse(created_at)),
          note: `${formatBytes(task.saved_bytes)} saved`,
        },
      ]}
    />
  );
};

/** `setupLog` is the page of the setup's job, if that is what failed. */
const Failures: FC<{ task: Task; failures: Failure[]; setupLog?: string }> = ({ task, failures, setupLog }) => (
  <div id="failures" class="stack" data-live="">
    {failures.map(({ count, trials, exit_code, cause, detail, stderr_tail }, index) => {
      const how = [exit_code !== null && `exit code ${exit_code}`, cause && humanize(cause).toLowerCase()].filter(
        Boolean,
      );
      const isSetup = isSetupFailure({ count });
      const who = isSetup ? 'The setup' : pluralize(count, 'trial');
      const log = trials[0] === undefined ? setupLog : `${trialPath(task.task_id, trials[0])}#log`;
      return (
        <Card
          id={`failure-${index}`}
          tone="bad"
          title={`${who} failed${how.length > 0 ? `: ${how.join(', ')}` : ''}`}
          note={detail}
          aside={log && <a href={log}>{isSetup ? 'Its log' : `The log of trial ${trials[0]}`}</a>}
        >
          {stderr_tail.trim() && (
            <div class="terminal">
              <pre>{stderr_tail}</pre>
            </div>
          )}
        </Card>
      );
    })}
  </div>
);

const Machines: FC<{ leases: Lease[] }> = ({ leases }) => {
  const newestFirst = leases.map(toSnapshot).reverse();
  const open = newestFirst.filter(({ status }) => status !== 'terminated');
  const ended = newestFirst.filter(({ status }) => status === 'terminated');
  const note = ended.length > MACHINES_SHOWN && `Of the ${ended.length} that have ended, the newest are shown.`;
  return (
    <Card id="task-machines" title="Machines" note={note} live>
      <Table
        rows={[...open, ...ended.slice(0, MACHINES_SHOWN)]}
        empty="None has been ordered."
        columns={[
          {
            title: 'Machine',
            cell: (machine) => (
              <WithNote note={<code>{machine.sandbox_uid}</code>}>
                <a class="strong" href={`machines/${machine.sandbox_uid}`}>
                  {describeHardware(machine)} on {cloudTitle(machine.provider)}
                </a>
              </WithNote>
            ),
          },
          {
            title: 'Status',
            cell: (machine) => (
              <WithNote note={endReason(machine)}>
                <LeaseBadge machine={machine} />
              </WithNote>
            ),
          },
          { title: 'Cost', kind: 'number', cell: (machine) => usd(machine.cost_usd) },
          {
            title: 'Actions',
            kind: 'actions',
            cell: ({ rescued_artifact_id }) =>
              rescued_artifact_id && <a href={`files/${rescued_artifact_id}`}>Download what was rescued</a>,
          },
        ]}
      />
    </Card>
  );
};

const Details: FC<{ row: TaskRow; project: string }> = ({ row: { spec, ...task }, project }) => (
  <Card id="details" title="Details" live>
    <Facts
      items={[
        ['Project', <a href={`projects/${task.project_id}`}>{project}</a>],
        ['Experiment', task.experiment_id],
        ['Submitted', <When at={task.created_at} />],
        ['Machines at once', spec.maxMachines],
        ['Retries', String(spec.retries)],
        ['Recoveries', String(spec.maxRecoveries)],
        ['Image', spec.image && <code>{spec.image}</code>],
        ['Secrets', spec.secrets?.join(', ')],
      ]}
    />
    <div class="terminal">
      {spec.setup && <pre class="command">{spec.setup}</pre>}
      <pre class="command">{spec.command}</pre>
    </div>
  </Card>
);

/** The key keeps a refresh from emptying the field while the task stays as it is. */
const Resume: FC<{ task: Task }> = ({ task }) => {
  const count = task.counts.failed + task.counts.cancelled;
  const canResume = count > 0 && !isUnfinished(task);
  const help = task.budget_usd === null ? undefined : `In all, with the ${usd(task.cost_usd)} spent so far.`;
  return (
    <div id="resuming" class="stack" data-live="" data-key={`${canResume} ${task.cursor}`}>
      {canResume && (
        <Card id="resume" title="Resume" note={`Runs ${pluralize(count, 'trial')} again, from the last saves.`}>
          <Form to={`tasks/${task.task_id}/resume`} inline>
            <Field
              name="budget_usd"
              label="New budget (USD)"
              kind="number"
              placeholder={task.budget_usd === null ? 'None' : `Stays at ${usd(task.budget_usd)}`}
              help={help}
            />
            <Submit>Resume</Submit>
          </Form>
        </Card>
      )}
    </div>
  );
};

const Compare: FC<{ task: Task; view: TrialsView }> = ({ task, view }) => (
  <form method="get" action={`tasks/${task.task_id}#metrics`} class="form inline">
    {view.sort && <input type="hidden" name="sort" value={view.sort} />}
    {view.state && <input type="hidden" name="state" value={view.state} />}
    <Field
      name="compare"
      label="Trials to compare"
      value={view.compare}
      placeholder={`The table's first ${LINE_COLOURS}, or such as 0, 4, 7`}
    />
    <Submit>Compare</Submit>
  </form>
);

/** The numbers that were typed, without those of trials that the task does not have. */
function chooseCompared(typed: string, task: Task): number[] {
  const numbers = [...typed.matchAll(/(\d+)(?:\s*-\s*(\d+))?/g)].flatMap(([, from, to = from]) =>
    Array.from({ length: Math.min(LINE_COLOURS, Number(to) - Number(from) + 1) }, (_, index) => Number(from) + index),
  );
  return [...new Set(numbers)].filter((number) => number < countTrials(task)).slice(0, LINE_COLOURS);
}

export const taskRoutes = new Hono<Env>()
  .basePath('/tasks/:task')
  .get('/', async (c) => {
    const { context, row, task, liveMachines } = await openTask(c);
    const { task_id } = task;
    const { sort, page, compare, state: typedState } = c.req.query();
    const state = TaskState.options.find((each) => each === typedState);
    if (page !== undefined && !/^\d{1,5}$/.test(page)) throw invalid('page', 'there is no such page of trials.');
    const view: TrialsView = { sort: sort || undefined, state, page, compare };
    const [{ trials, failures, nextPage }, leases, failedSetup] = await Promise.all([
      listTrials(context, row, { state, sort: view.sort, limit: TRIALS_SHOWN, page: Number(page ?? 0) }),
      context.store.leases.ofTask(task_id),
      row.failed_setup_job_id ? context.store.jobs.get(row.failed_setup_job_id) : undefined,
    ]);
    const readOne = async (number: number): Promise<Trial> => (await readTrial(context, task_id, number)).trial;
    const compared = compare?.trim()
      ? await Promise.all(chooseCompared(compare, task).map(readOne))
      : trials.filter(({ artifact_id }) => artifact_id).slice(0, LINE_COLOURS);
    const drawTail = async (failure: Failure): Promise<Failure> => ({
      ...failure,
      stderr_tail: (await renderScreen(failure.stderr_tail)).text,
    });
    const drawnFailures = await Promise.all(failures.map(drawTail));
    const charted = await readHistories(c, compared);
    const usdPerHour = liveMachines.reduce(
      (sum, lease) => sum + (lease.ordered_at ? (lease.price_usd_per_hour ?? 0) : 0),
      0,
    );
    const history = historyLink(c, task_id);
    const unfinished = pluralize(task.counts.running + task.counts.queued, 'unfinished trial');
    const confirm = `This stops ${unfinished} of the project ${context.project.name}, and gives the machines back. Saves are kept, so it can be resumed.`;
    return renderPage(
      c,
      {
        title: task.name,
        section: 'tasks',
        parent: { label: 'Tasks', href: 'tasks' },
        project: { project_id: row.project_id },
        polls: true,
        lead: (
          <>
            <StateBadge state={task.state} /> <code>{task_id}</code> {describeReason(task)}
          </>
        ),
        aside: (
          <>
            {history && (
              <a class="button" href={history}>
                History in Temporal ↗
              </a>
            )}
            {isUnfinished(task) && (
              <Action to={`tasks/${task_id}/cancel`} label="Cancel task" of={task_id} confirm={confirm} />
            )}
          </>
        ),
      },
      <>
        <div id="detail" class="stack" data-live="">
          {task.detail && <p class={task.state === 'failed' ? 'notice bad' : 'notice'}>{task.detail}</p>}
        </div>
        <TaskStats task={task} usdPerHour={usdPerHour} />
        <Failures
          task={task}
          failures={drawnFailures}
          setupLog={failedSetup && `machines/${failedSetup.sandbox_uid}?job=${failedSetup.id}#log`}
        />
        <Resume task={task} />
        <TrialTable task={task} trials={trials} view={view} nextPage={nextPage} />
        <Card id="metrics" title="Metrics">
          {countTrials(task) > 1 && <Compare task={task} view={view} />}
          <MetricCharts charted={charted} />
        </Card>
        <div class="columns">
          <div class="stack">
            <Machines leases={leases} />
          </div>
          <div class="stack">
            <Details row={row} project={context.project.name} />
          </div>
        </div>
      </>,
    );
  })
  .post('/cancel', async (c) => {
    const { id: task_id, project_id } = await c.var.services.store.tasks.get(c.req.param('task'));
    const { trial } = await readForm(c);
    await call(c, 'task.cancel', { project_id, task_id, trials: trial });
    return formReply(c, { message: `The ${trial === undefined ? 'task' : 'trial'} was told to stop.` });
  })
  .post('/resume', async (c) => {
    const { id: task_id, project_id } = await c.var.services.store.tasks.get(c.req.param('task'));
    const { trial, budget_usd } = await readForm(c);
    const budget = isBlank(budget_usd) ? undefined : cleanAmount(budget_usd);
    await call(c, 'task.resume', { project_id, task_id, trials: trial, budget_usd: budget });
    return formReply(c, { message: 'Resumed.' });
  });
