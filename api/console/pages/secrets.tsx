import { Hono } from 'hono';
import type { FC } from 'hono/jsx';
import { call, type Env, formReply, type Project, type ReplyOf, readForm } from '../context';
import { Action, Card, Field, Form, Submit, Table, When } from '../parts';

export const Secrets: FC<{ projectId: string; secrets: ReplyOf<'secret.list'>['secrets'] }> = ({
  projectId,
  secrets,
}) => (
  <Card
    id="secrets"
    title="Secrets"
    note="A job asks for one by name, and gets it as a variable. Whoever may run a job can read them."
  >
    <Table
      rows={secrets}
      empty="None yet."
      columns={[
        { title: 'Name', cell: ({ name }) => <code>{name}</code> },
        { title: 'Set', cell: ({ updated_at }) => <When at={updated_at} /> },
        {
          title: 'Actions',
          kind: 'actions',
          cell: ({ name }) => (
            <Action
              to={`projects/${projectId}/secrets/delete`}
              label="Delete"
              of={name}
              values={{ name }}
              confirm="New jobs that ask for it are refused. Those that already have it keep it."
            />
          ),
        },
      ]}
    />
    <Form to={`projects/${projectId}/secrets`} inline>
      <Field id="secret-name" name="name" label="Secret's name" placeholder="HF_TOKEN" required />
      <Field name="value" label="Secret's value" kind="secret-lines" required />
      <Submit>Set secret</Submit>
    </Form>
  </Card>
);

export const Webhook: FC<{ project: Project }> = ({ project: { project_id, webhook_url } }) => (
  <Card
    id="webhook"
    title="Webhook"
    note="It is told of finished jobs, ending machines, stuck deletions, orphans and near limits."
    aside={
      webhook_url && (
        <Action
          to={`projects/${project_id}/webhook/delete`}
          label="Turn off"
          of="the webhook"
          confirm="Its URL and its signing secret are forgotten."
        />
      )
    }
  >
    <Form to={`projects/${project_id}/webhook`}>
      <Field
        name="webhook_url"
        label="Webhook URL"
        placeholder={webhook_url ? `${new URL(webhook_url).origin}/…` : 'https://'}
        help={webhook_url && 'Only its host is shown, since the rest is often a secret. Blank keeps it.'}
        required={!webhook_url}
      />
      <Field
        name="webhook_secret"
        label="Signing secret"
        kind="secret"
        placeholder={webhook_url ? 'Stored' : undefined}
        help={`As in Standard Webhooks. Blank ${webhook_url ? 'keeps it' : 'makes one'}.`}
      />
      <Submit>Save webhook</Submit>
    </Form>
  </Card>
);

export const secretRoutes = new Hono<Env>()
  .basePath('/projects/:project')
  .post('/secrets', async (c) => {
    const { name, value } = await readForm(c);
    const saved = await call(c, 'secret.set', { project_id: c.req.param('project'), name, value });
    return formReply(c, { message: `${saved.name} is set.` });
  })
  .post('/secrets/delete', async (c) => {
    const { name } = await call(c, 'secret.delete', {
      project_id: c.req.param('project'),
      name: (await readForm(c)).name,
    });
    return formReply(c, { message: `${name} is deleted.` });
  })
  .post('/webhook', async (c) => {
    const { webhook_url, webhook_secret } = await readForm(c);
    const saved = await call(c, 'project.update', {
      project_id: c.req.param('project'),
      webhook_url,
      webhook_secret,
    });
    const once =
      saved.webhook_secret === undefined ? undefined : { name: 'signing secret', value: saved.webhook_secret };
    return formReply(c, { message: saved.webhook_url ? 'Saved.' : 'The webhook is off.', once });
  })
  .post('/webhook/delete', async (c) => {
    await call(c, 'project.update', { project_id: c.req.param('project'), clear: ['webhook_url'] });
    return formReply(c, { message: 'The webhook is off.' });
  });
