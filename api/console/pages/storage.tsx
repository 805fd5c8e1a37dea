import { Hono } from 'hono';
import type { FC } from 'hono/jsx';
import { isKept, type StoredObject } from '../../../contract/files';
import { call, type Env, findChosenProject, formReply, readForm } from '../context';
import { formatBytes, humanize, pluralize } from '../format';
import { renderPage } from '../layout';
import { Action, Badge, Card, ProjectPicker, Table, type Tone, When, WithNote } from '../parts';

const ROWS_SHOWN = 50;
const TONES: Record<string, Tone> = { available: 'good', partial: 'warn', uploading: 'busy', failed: 'bad' };

/** An object or an artifact. */
type Row = Pick<StoredObject, 'id' | 'status' | 'error' | 'size_bytes' | 'file_count' | 'pinned' | 'expires_at'> & {
  title: string;
  note: string;
};

const Actions: FC<{ row: Row; projectId: string }> = ({ row: { id, title, pinned }, projectId }) => {
  const to = `projects/${projectId}/storage`;
  return (
    <>
      <Action
        to={to}
        label={pinned ? 'Unpin' : 'Pin'}
        of={title}
        values={{ stored: id, change: pinned ? 'unpin' : 'pin' }}
      />
      <Action
        to={to}
        label="Delete"
        of={title}
        values={{ stored: id, change: 'delete' }}
        confirm="Its files are removed for good."
      />
    </>
  );
};

const StoredTable: FC<{ rows: Row[]; projectId: string; empty: string }> = ({ rows, projectId, empty }) => (
  <Table
    rows={rows}
    empty={empty}
    columns={[
      {
        title: 'Name',
        cell: ({ id, title, note, file_count }) => (
          <WithNote note={note}>{file_count === null ? title : <a href={`storage/${id}`}>{title}</a>}</WithNote>
        ),
      },
      {
        title: 'Status',
        kind: 'prose',
        cell: ({ status, error }) => (
          <WithNote note={error}>
            <Badge tone={TONES[status] ?? 'quiet'}>{humanize(status)}</Badge>
          </WithNote>
        ),
      },
      {
        title: 'Size',
        kind: 'number',
        cell: ({ size_bytes, file_count }) => (
          <WithNote note={file_count !== null && pluralize(file_count, 'file')}>{formatBytes(size_bytes)}</WithNote>
        ),
      },
      { title: 'Expires', cell: ({ pinned, expires_at }) => (pinned ? 'Never' : <When at={expires_at} />) },
      { title: 'Actions', kind: 'actions', cell: (row) => isKept(row) && <Actions row={row} projectId={projectId} /> },
    ]}
  />
);

export const storageRoutes = new Hono<Env>()
  .get('/storage', async (c) => {
    const { project, projects } = await findChosenProject(c);
    const { project_id } = project;
    const [found, listed] = await Promise.all([
      call(c, 'storage.find', { project_id, limit: ROWS_SHOWN, page: c.req.query('objects') }),
      call(c, 'artifact.list', { project_id, limit: ROWS_SHOWN, page: c.req.query('artifacts') }),
    ]);
    const objects = (found.objects ?? [])
      .filter(({ status }) => status !== 'deleted')
      .map((object) => ({ ...object, title: `${object.name}@${object.version}`, note: `${object.id} ${object.kind}` }));
    const artifacts = listed.artifacts.map((artifact) => ({
      ...artifact,
      id: artifact.artifact_id,
      title: artifact.title ?? artifact.name,
      note: `${artifact.artifact_id} ${artifact.experiment_id ?? ''}`,
    }));
    const older = (list: string, page?: string | null) =>
      page && <a href={`storage?project=${project_id}&${list}=${page}`}>Older</a>;
    return renderPage(
      c,
      {
        title: 'Storage',
        section: 'storage',
        lead: 'What is not pinned expires.',
        aside: <ProjectPicker to="storage" project={project} projects={projects} />,
        project,
      },
      <>
        <Card id="objects" title="Datasets and models" aside={older('objects', found.next_page)} live>
          <StoredTable
            rows={objects}
            projectId={project_id}
            empty="None yet. Add one with merv-sandboxes storage put."
          />
        </Card>
        <Card id="artifacts" title="Artifacts" aside={older('artifacts', listed.next_page)} live>
          <StoredTable rows={artifacts} projectId={project_id} empty="No job or machine has saved anything yet." />
        </Card>
      </>,
    );
  })
  .post('/projects/:project/storage', async (c) => {
    // A field that is named `id` or `action` would hide the form's own property from the page's script.
    const { stored: id = '', change: action } = await readForm(c);
    const named = id.startsWith('art_') ? { artifact_id: id } : { object_id: id };
    const { object } = await call(c, 'storage.object', { project_id: c.req.param('project'), ...named, action });
    const kept = object.pinned ? 'It is kept for good.' : 'It will expire.';
    return formReply(c, { message: object.status === 'deleted' ? 'It was deleted.' : kept });
  });
