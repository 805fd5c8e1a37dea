import { Hono } from 'hono';
import { countTrials } from '../../../contract/task';
import { reportTask } from '../../../operations/tasks/read';
import { toTask } from '../../views/task';
import { type Env, listAllProjects } from '../context';
import { usd } from '../format';
import { renderPage } from '../layout';
import { Card, Table, When, WithNote } from '../parts';
import { describeBudget, describeOtherTrials, describeReason, StateBadge } from './task-parts';

const TASKS_SHOWN = 25;

export const tasksRoutes = new Hono<Env>().get('/tasks', async (c) => {
  const { services } = c.var;
  const page = c.req.query('page');
  const [projects, open, listed] = await Promise.all([
    listAllProjects(c),
    services.store.tasks.listOpen(),
    services.store.tasks.list({}, { limit: TASKS_SHOWN, page }),
  ]);
  const labels = new Map(projects.map(({ project_id, label }) => [project_id, label]));
  // A task that is still spending is never pushed off the first page by newer ones.
  const openIds = new Set(open.map(({ id }) => id));
  const newestOpenFirst = open.sort((a, b) => b.created_at - a.created_at);
  const shown = page ? listed.items : [...newestOpenFirst, ...listed.items.filter(({ id }) => !openIds.has(id))];
  const rows = await Promise.all(
    shown.map(async (row) => ({
      ...toTask(services.links, await reportTask(services, row)),
      project: labels.get(row.project_id),
    })),
  );
  const older = listed.next_page && <a href={`tasks?page=${listed.next_page}`}>Older</a>;
  return renderPage(
    c,
    { title: 'Tasks', section: 'tasks', lead: 'Work that the service sees through, in every project.', polls: true },
    <Card id="tasks" title="Unfinished first, then the newest" aside={older} live>
      <Table
        rows={rows}
        empty={
          <>
            None yet. Start one with <code>merv-sandboxes submit</code>, or the tool <code>task.submit</code>.
          </>
        }
        columns={[
          {
            title: 'Task',
            cell: ({ task_id, name }) => (
              <WithNote note={<code>{task_id}</code>}>
                <a class="strong" href={`tasks/${task_id}`}>
                  {name}
                </a>
              </WithNote>
            ),
          },
          { title: 'Project', cell: (task) => <WithNote note={task.experiment_id}>{task.project}</WithNote> },
          {
            title: 'State',
            cell: (task) => (
              <WithNote note={describeReason(task)}>
                <StateBadge state={task.state} />
              </WithNote>
            ),
          },
          {
            title: 'Succeeded',
            cell: (task) => (
              <WithNote note={describeOtherTrials(task)}>
                {task.counts.succeeded} of {countTrials(task)}
              </WithNote>
            ),
          },
          {
            title: 'Cost',
            kind: 'number',
            cell: (task) => <WithNote note={describeBudget(task)}>{usd(task.cost_usd)}</WithNote>,
          },
          { title: 'Submitted', cell: (task) => <When at={task.created_at} /> },
        ]}
      />
    </Card>,
  );
});
