import { Hono } from 'hono';
import type { Change } from '../../../contract/change';
import { LIMITS } from '../../../contract/limits';
import { type ConsoleContext, call, type Env, listAllProjects, type Project, type ReplyOf } from '../context';
import { formatTime, humanize } from '../format';
import { renderPage } from '../layout';
import { Badge, Card, Table, WithNote } from '../parts';

const CALLS_SHOWN = 50;

/** The names of the projects that the entries mention, and of those projects' keys, by id. */
async function loadNames(
  c: ConsoleContext,
  projects: Project[],
  entries: ReplyOf<'audit.list'>['entries'],
): Promise<Map<string | null, string>> {
  const mentioned = projects.filter(({ project_id }) => entries.some((entry) => entry.project_id === project_id));
  const keyLists = await Promise.all(
    mentioned.map(({ project_id }) => call(c, 'key.list', { project_id, limit: LIMITS.listLength })),
  );
  const names = new Map<string | null, string>();
  for (const { project_id, label } of mentioned) names.set(project_id, label);
  for (const { key_id, name } of keyLists.flatMap(({ keys }) => keys)) names.set(key_id, name);
  return names;
}

function formatSetting(value: unknown): string {
  if (value === null) return 'none';
  if (typeof value === 'boolean') return value ? 'yes' : 'no';
  return typeof value === 'object' ? JSON.stringify(value) : String(value);
}

function describeChange(change: Change): string {
  const from = change.old === null ? '' : `${formatSetting(change.old)} → `;
  return `${humanize(change.field)}: ${from}${formatSetting(change.new)}`;
}

export const activityRoutes = new Hono<Env>().get('/activity', async (c) => {
  const [projects, { entries, next_page }] = await Promise.all([
    listAllProjects(c),
    call(c, 'audit.list', { limit: CALLS_SHOWN, page: c.req.query('page') }),
  ]);
  const names = await loadNames(c, projects, entries);
  return renderPage(
    c,
    {
      title: 'Activity',
      section: 'activity',
      lead: 'Changes, verifications and sign-ins, in every project.',
      polls: true,
    },
    <Card id="calls" title="Newest first" aside={next_page && <a href={`activity?page=${next_page}`}>Older</a>} live>
      <Table
        rows={entries}
        empty="Nothing yet."
        columns={[
          {
            title: 'Call',
            cell: ({ tool, subject, sandbox_uid, job_id }) => (
              <WithNote
                note={
                  <>
                    {sandbox_uid && (
                      <a href={`machines/${sandbox_uid}${job_id ? `?job=${job_id}` : ''}`}>
                        <code>{job_id ?? sandbox_uid}</code>
                      </a>
                    )}{' '}
                    {subject}
                  </>
                }
              >
                <b>{tool}</b>
              </WithNote>
            ),
          },
          {
            title: 'Changed',
            kind: 'prose',
            cell: ({ changes }) => changes.map((change) => <p>{describeChange(change)}</p>),
          },
          {
            title: 'By',
            cell: ({ caller }) =>
              caller === 'admin' ? 'Operator' : <WithNote note={<code>{caller}</code>}>{names.get(caller)}</WithNote>,
          },
          { title: 'Project', cell: ({ project_id }) => names.get(project_id) },
          {
            title: 'Outcome',
            cell: ({ outcome }) =>
              outcome === 'ok' ? <Badge tone="good">Done</Badge> : <Badge tone="warn">{humanize(outcome)}</Badge>,
          },
          { title: 'When', cell: ({ at }) => <time datetime={at}>{formatTime(Date.parse(at), 'medium')}</time> },
        ]}
      />
    </Card>,
  );
});
