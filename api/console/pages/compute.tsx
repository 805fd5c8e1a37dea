import { Hono } from 'hono';
import type { FC } from 'hono/jsx';
import { Refusal } from '../../../contract/errors';
import { tryConfiguration } from '../../../operations/providers/configure';
import { getDefinition } from '../../../providers/clouds';
import { listCredentialVariables } from '../../../providers/deployment';
import {
  type ConsoleContext,
  call,
  chosenProjectContext,
  type Env,
  findChosenProject,
  formReply,
  readForm,
} from '../context';
import { cloudTitle, usd } from '../format';
import { renderPage } from '../layout';
import { Action, Badge, Card, type Column, ProjectPicker, Table, When, WithNote } from '../parts';
import { isFromEnvironment, type Provider, ProviderForm, readConfiguration } from './provider-form';

function isOwn({ provider }: Provider): boolean {
  const { runsOnServiceHost, borrowed } = getDefinition(provider);
  return Boolean(runsOnServiceHost || borrowed);
}

const providerPath = (projectId: string, { provider }: Provider, action = ''): string =>
  `settings/compute/${provider}${action}?project=${projectId}`;

const providerTarget = (c: ConsoleContext): object => ({
  project_id: c.req.query('project'),
  provider: c.req.param('provider'),
});

async function fetchProvider(c: ConsoleContext, project_id = c.req.query('project')): Promise<Provider> {
  return (await call(c, 'provider.list', { ...providerTarget(c), project_id })).providers[0] as Provider;
}

/** What only the service's environment can change, or else the provider's own notice. */
function environmentNote(c: ConsoleContext, { provider }: Provider): string | undefined {
  const { providerCredentials, providersOff } = c.var.services.settings;
  const definition = getDefinition(provider);
  if (providerCredentials[provider]) return 'Its token comes from the environment, for every project.';
  if (definition.credentialVariables) return `Set ${listCredentialVariables(definition)}, and restart.`;
  if (providersOff.includes(provider)) return 'Set MERV_LOCAL_PROVIDER=true, and restart.';
  return definition.notice;
}

const State: FC<{ provider: Provider }> = ({ provider: { enabled, configured, verify_error } }) => {
  if (configured && verify_error) return <Badge tone="bad">{enabled ? 'Enabled' : 'Disabled'}, failed to verify</Badge>;
  if (enabled) return <Badge tone="good">Enabled</Badge>;
  return configured ? <Badge tone="warn">Disabled</Badge> : <Badge tone="quiet">Not set up</Badge>;
};

const Actions: FC<{ projectId: string; provider: Provider }> = ({ projectId, provider }) =>
  provider.configured ? (
    <>
      <Action to={providerPath(projectId, provider, '/verify')} label="Verify" of={provider.title} />
      <Action
        to={providerPath(projectId, provider, '/enable')}
        label={provider.enabled ? 'Disable' : 'Enable'}
        of={provider.title}
        values={{ enabled: String(!provider.enabled) }}
      />
    </>
  ) : null;

async function verifyStored(c: ConsoleContext): Promise<Response> {
  const { provider, ok, message } = await call(c, 'provider.verify', providerTarget(c));
  if (!ok) throw new Refusal('invalid_input', message);
  return formReply(c, { message: `${cloudTitle(provider)} works.`, keepsInput: true });
}

export const computeRoutes = new Hono<Env>()
  .basePath('/settings/compute')
  .get('/', async (c) => {
    const { project, projects } = await findChosenProject(c);
    const { project_id } = project;
    const { providers } = await call(c, 'provider.list', { project_id });
    const columns: Column<Provider>[] = [
      {
        title: 'Provider',
        cell: (provider) => (
          <WithNote note={environmentNote(c, provider)}>
            <a class="strong" href={providerPath(project_id, provider)}>
              {provider.title}
            </a>
          </WithNote>
        ),
      },
      { title: 'State', cell: (provider) => <State provider={provider} /> },
      { title: 'Verified', cell: ({ verified_at, verify_error }) => verify_error ?? <When at={verified_at} /> },
      {
        title: 'Daily limit',
        kind: 'number',
        cell: ({ daily_limit_usd: limit }) => (limit === null ? 'None' : usd(limit)),
      },
      {
        title: 'Actions',
        kind: 'actions',
        cell: (provider) => {
          const label = provider.configured ? 'Edit' : 'Set up';
          return (
            <div class="buttons">
              <Actions projectId={project_id} provider={provider} />
              <a class="button" href={providerPath(project_id, provider)} aria-label={`${label} ${provider.title}`}>
                {label}
              </a>
            </div>
          );
        },
      },
    ];
    return renderPage(
      c,
      {
        title: 'Compute',
        section: 'settings/compute',
        project,
        lead: "Where this project's agents may rent machines, on your own accounts.",
        aside: <ProjectPicker to="settings/compute" project={project} projects={projects} />,
      },
      <div class="stack aligned">
        <Card id="clouds" title="Clouds" live>
          <Table rows={providers.filter((provider) => !isOwn(provider))} columns={columns} />
        </Card>
        <Card id="own" title="Your own machines" live>
          <Table rows={providers.filter(isOwn)} columns={columns} />
        </Card>
      </div>,
    );
  })
  .get('/:provider', async (c) => {
    const { project } = await findChosenProject(c);
    const { project_id } = project;
    const provider = await fetchProvider(c, project_id);
    const note = environmentNote(c, provider);
    const canForget = provider.configured && !isFromEnvironment(provider) && provider.credential_fields.length > 0;
    return renderPage(
      c,
      {
        title: provider.title,
        section: 'settings/compute',
        parent: { label: 'Compute', href: `settings/compute?project=${project_id}` },
        project,
        lead: (
          <>
            <State provider={provider} /> for {project.label}
            {provider.verified_at && (
              <>
                , verified <When at={provider.verified_at} />
              </>
            )}
          </>
        ),
        aside: (
          <>
            {canForget && (
              <Action
                to={providerPath(project_id, provider, '/forget')}
                label="Remove"
                of={provider.title}
                confirm="This removes the project's credentials and settings here. Live machines keep those that rented them."
              />
            )}
          </>
        ),
      },
      <>
        <div id="verification" class="stack" data-live="">
          {provider.verify_error && <p class="notice bad">{provider.verify_error}</p>}
        </div>
        {note && <p class="notice">{note}</p>}
        {!provider.has_backstop && !isOwn(provider) && (
          <p class="notice">
            This cloud cannot end a machine by itself, so one bills for as long as this service is off.
          </p>
        )}
        {/* The key keeps a refresh from emptying what was typed, unless the credentials have come or gone. */}
        <div id="form" class="stack" data-live="" data-key={String(provider.configured)}>
          <Card id="configuration" title="Configuration">
            <ProviderForm
              provider={provider}
              to={providerPath(project_id, provider)}
              verifyAt={providerPath(project_id, provider, '/verify-form')}
            />
          </Card>
        </div>
      </>,
    );
  })
  .post('/:provider', async (c) => {
    const provider = await fetchProvider(c);
    const saved = await call(c, 'provider.configure', {
      ...providerTarget(c),
      ...readConfiguration(provider, await readForm(c)),
    });
    const wasVerified = saved.enabled && saved.verified_at !== null && saved.verified_at !== provider.verified_at;
    return formReply(c, { message: wasVerified ? `${provider.title} is verified and enabled.` : 'Saved.' });
  })
  .post('/:provider/enable', async (c) => {
    const { enabled } = await readForm(c);
    const saved = await call(c, 'provider.configure', { ...providerTarget(c), enabled });
    const enabledState = saved.verify_error ? `enabled. ${saved.verify_error}` : 'verified and enabled.';
    const state = saved.enabled ? enabledState : 'disabled. Its live machines go on.';
    return formReply(c, { message: `${cloudTitle(saved.provider)} is ${state}` });
  })
  .post('/:provider/verify', verifyStored)
  .post('/:provider/verify-form', async (c) => {
    const provider = await fetchProvider(c);
    const { credentials, settings, clear } = readConfiguration(provider, await readForm(c));
    const editsAccount = credentials || settings || clear.some((name) => name !== 'daily_limit_usd');
    if (!editsAccount && provider.configured) return verifyStored(c);
    const context = await chosenProjectContext(c);
    const problem = await tryConfiguration(context, { provider: provider.provider, credentials, settings, clear });
    if (problem) throw new Refusal('invalid_input', problem);
    return formReply(c, { message: `${provider.title} works with what you typed. Save to use it.`, keepsInput: true });
  })
  .post('/:provider/forget', async (c) => {
    await call(c, 'provider.configure', { ...providerTarget(c), clear: ['credentials'] });
    return formReply(c, { message: 'The credentials were removed.' });
  });
