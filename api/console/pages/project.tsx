import { Hono } from 'hono';
import type { FC } from 'hono/jsx';
import { LIMITS } from '../../../contract/limits';
import { call, type Env, findChosenProject, formReply, type ReplyOf, readForm } from '../context';
import { pluralize } from '../format';
import { renderPage } from '../layout';
import { Action, Badge, Card, Field, Form, Submit, Table, When, WithNote } from '../parts';
import { describeWhatIsKept } from './lease-parts';
import { Experiments, listAwaitingApproval, ProjectBadge, requireUnusedName } from './projects';
import { Rules, readRules } from './rules';
import { Secrets, Webhook } from './secrets';

const EXPERIMENTS_SHOWN = 20;

const Keys: FC<{ projectId: string; keys: ReplyOf<'key.list'>['keys'] }> = ({ projectId, keys }) => (
  <Card id="keys" title="Agent keys" note="Only their hashes are stored, so each is shown once.">
    <Table
      rows={keys}
      empty="None."
      columns={[
        { title: 'Key', cell: (key) => <WithNote note={<code>{key.key_id}</code>}>{key.name}</WithNote> },
        {
          title: 'State',
          cell: (key) => (key.revoked_at ? <Badge tone="quiet">Revoked</Badge> : <Badge tone="good">Active</Badge>),
        },
        { title: 'Made', cell: (key) => <When at={key.created_at} /> },
        {
          title: 'Actions',
          kind: 'actions',
          cell: (key) =>
            !key.revoked_at && (
              <Action
                to={`projects/${projectId}/keys/${key.key_id}/revoke`}
                label="Revoke"
                of={key.name}
                confirm="The key stops working at once. Its machines go on, and its SSH certificates last for up to an hour. If it is the key that merv-sandboxes dev gave the command line, start dev again for a new one."
              />
            ),
        },
      ]}
    />
    <Form to={`projects/${projectId}/keys`} inline>
      <Field id="key-name" name="name" label="New key's name" placeholder="agent" />
      <Submit>Create key</Submit>
    </Form>
  </Card>
);

export const projectRoutes = new Hono<Env>()
  .basePath('/projects/:project')
  .get('/', async (c) => {
    const { project } = await findChosenProject(c);
    const { project_id } = project;
    const [{ keys }, { secrets }, waiting, latest] = await Promise.all([
      call(c, 'key.list', { project_id, limit: LIMITS.listLength }),
      call(c, 'secret.list', { project_id }),
      listAwaitingApproval(c, project),
      c.var.services.store.experiments.list(project_id, undefined, EXPERIMENTS_SHOWN),
    ]);
    const others = latest.filter(({ id }) => !waiting.some((each) => each.id === id));
    return renderPage(
      c,
      {
        title: project.name,
        section: 'projects',
        parent: { label: 'Projects', href: 'projects' },
        project,
        polls: true,
        lead: (
          <>
            <ProjectBadge project={project} /> <code>{project_id}</code>
          </>
        ),
        aside: (
          <>
            <a class="button" href={`settings/compute?project=${project_id}`}>
              Clouds
            </a>
            <Action
              to={`projects/${project_id}/stop`}
              label="Stop all machines"
              of={`of ${project.label}`}
              confirm={`This kills their jobs and deletes them. ${describeWhatIsKept(project)} Pause the project too, or its agents can rent again.`}
            />
          </>
        ),
      },
      <>
        <Rules project={project} />
        <Keys projectId={project_id} keys={keys} />
        <Secrets projectId={project_id} secrets={secrets} />
        <Webhook project={project} />
        <Card id="experiments" title="Experiments" note="Those that wait for approval, and the latest." live>
          <Experiments rows={[...waiting, ...others.map((experiment) => ({ ...experiment, project }))]} />
        </Card>
      </>,
    );
  })
  .post('/', async (c) => {
    const { project } = await findChosenProject(c);
    const changes = readRules(await readForm(c), project);
    await requireUnusedName(c, changes.name, project.project_id);
    await call(c, 'project.update', { project_id: project.project_id, ...changes });
    return formReply(c, { message: 'Saved.' });
  })
  .post('/stop', async (c) => {
    const { sandboxes } = await call(c, 'sandbox.terminate', { project_id: c.req.param('project'), all: true });
    return formReply(c, { message: `Stopping ${pluralize(sandboxes.length, 'machine')}.` });
  })
  .post('/keys', async (c) => {
    const { name } = await readForm(c);
    const { api_key } = await call(c, 'key.create', { project_id: c.req.param('project'), name });
    return formReply(c, { once: { name: 'agent key', value: api_key } });
  })
  .post('/keys/:key/revoke', async (c) => {
    await call(c, 'key.revoke', { project_id: c.req.param('project'), key_id: c.req.param('key') });
    return formReply(c, { message: 'The key is revoked.' });
  });
