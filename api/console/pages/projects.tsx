import { Hono } from 'hono';
import type { FC } from 'hono/jsx';
import { invalid } from '../../../contract/errors';
import { allowsExecution, type ExperimentStatus } from '../../../contract/project';
import type { Experiment } from '../../../store/records/experiments';
import { type ConsoleContext, call, type Env, formReply, listAllProjects, type Project, readForm } from '../context';
import { humanize, pluralize, usd } from '../format';
import { renderPage } from '../layout';
import { Action, Badge, Card, Field, Form, Submit, Table, type Tone, When, WithNote } from '../parts';

const WAITING_SHOWN = 200;

const TONES: Record<ExperimentStatus, Tone> = {
  planned: 'warn',
  running: 'good',
  interrupted: 'bad',
  complete: 'quiet',
};

export interface ProjectExperiment extends Experiment {
  project: Project;
}

/** The experiments that cannot go on without the operator. */
export async function listAwaitingApproval(c: ConsoleContext, project: Project): Promise<ProjectExperiment[]> {
  const blockedStatuses = (['planned', 'interrupted'] as const).filter((status) => !allowsExecution(status, project));
  const lists = blockedStatuses.map((status) =>
    c.var.services.store.experiments.list(project.project_id, status, WAITING_SHOWN),
  );
  return (await Promise.all(lists)).flat().map((experiment) => ({ ...experiment, project }));
}

const Verdicts: FC<ProjectExperiment> = ({ id, status, project }) => {
  const to = `projects/${project.project_id}`;
  // Encoded, because HTML would not carry every line end in an id unchanged.
  const values = { experiment: encodeURIComponent(id) };
  if (status === 'complete') return <Action to={`${to}/approve`} label="Reopen" of={id} values={values} />;
  return (
    <div class="buttons">
      <Action to={`${to}/approve`} label="Approve" of={id} values={values} primary />
      <Action to={`${to}/reject`} label="Reject" of={id} values={values} />
    </div>
  );
};

export const Experiments: FC<{ rows: ProjectExperiment[] }> = ({ rows }) => (
  <Table
    rows={rows}
    empty="None yet. One exists from the first call that names it."
    columns={[
      { title: 'Experiment', cell: ({ id, project }) => <WithNote note={project.label}>{id}</WithNote> },
      { title: 'Status', cell: ({ status }) => <Badge tone={TONES[status]}>{humanize(status)}</Badge> },
      { title: 'First used', cell: ({ created_at }) => <When at={created_at} /> },
      {
        title: 'Actions',
        kind: 'actions',
        cell: (experiment) => !allowsExecution(experiment.status, experiment.project) && <Verdicts {...experiment} />,
      },
    ]}
  />
);

export const ProjectBadge: FC<{ project: Project }> = ({ project }) =>
  project.paused ? <Badge tone="warn">Paused</Badge> : <Badge tone="good">Active</Badge>;

const formatLimit = (size: number | null): string => (size === null ? 'None' : usd(size));

/** The tools accept a name that is taken, but a person who types one has most likely made a mistake. */
export async function requireUnusedName(c: ConsoleContext, name: string | undefined, ownId?: string): Promise<void> {
  const wanted = name?.trim().toLowerCase();
  const others = (await listAllProjects(c)).filter(({ project_id }) => project_id !== ownId);
  if (others.some((other) => other.name.toLowerCase() === wanted)) throw invalid('name', 'another project has it.');
}

async function transitionExperiment(c: ConsoleContext, transition: 'approve' | 'complete'): Promise<void> {
  const experiment_id = decodeURIComponent((await readForm(c)).experiment ?? '');
  await call(c, 'experiment.transition', { project_id: c.req.param('project'), experiment_id, transition });
}

export const projectsRoutes = new Hono<Env>()
  .get('/projects', async (c) => {
    const [projects, leases] = await Promise.all([listAllProjects(c), c.var.services.store.leases.notTerminated()]);
    const waiting = (await Promise.all(projects.map((project) => listAwaitingApproval(c, project)))).flat();
    return renderPage(
      c,
      { title: 'Projects', section: 'projects', lead: 'Each has its own keys, clouds and limits.', polls: true },
      <>
        <div id="approvals" class="stack" data-live="">
          {waiting.length > 0 && (
            <Card id="waiting" tone="warn" title={`${pluralize(waiting.length, 'experiment')} to approve`}>
              <Experiments rows={waiting} />
            </Card>
          )}
        </div>
        <Card id="all" title="All projects" live>
          <Table
            rows={projects}
            empty="None yet."
            columns={[
              {
                title: 'Project',
                cell: ({ project_id, name }) => (
                  <WithNote note={<code>{project_id}</code>}>
                    <a class="strong" href={`projects/${project_id}`}>
                      {name}
                    </a>
                  </WithNote>
                ),
              },
              { title: 'State', cell: (project) => <ProjectBadge project={project} /> },
              { title: 'Approval', cell: (project) => (project.require_approval ? 'Required' : 'Not required') },
              {
                title: 'Machines',
                kind: 'number',
                cell: ({ project_id }) => String(leases.filter((lease) => lease.project_id === project_id).length),
              },
              { title: 'Daily limit', kind: 'number', cell: (project) => formatLimit(project.daily_limit_usd) },
              { title: 'Monthly limit', kind: 'number', cell: (project) => formatLimit(project.monthly_limit_usd) },
            ]}
          />
        </Card>
        <Card id="new-project" title="New project" note="It comes with one agent key, and no cloud enabled.">
          <Form to="projects" inline>
            <Field name="name" label="Name" required />
            <Submit>Create project</Submit>
          </Form>
        </Card>
      </>,
    );
  })
  .post('/projects', async (c) => {
    const { name } = await readForm(c);
    await requireUnusedName(c, name);
    const { project_id, api_key } = await call(c, 'project.create', { name });
    return formReply(c, { once: { name: 'agent key', value: api_key }, location: `projects/${project_id}` });
  })
  .post('/projects/:project/approve', async (c) => {
    await transitionExperiment(c, 'approve');
    return formReply(c, { message: 'Approved.' });
  })
  .post('/projects/:project/reject', async (c) => {
    await transitionExperiment(c, 'complete');
    return formReply(c, { message: "Rejected. It counts as complete, and you can reopen it on its project's page." });
  });
