import { posix } from 'node:path';
import { Hono } from 'hono';
import type { FC } from 'hono/jsx';
import { Refusal } from '../../../contract/errors';
import { KiB } from '../../../contract/limits';
import { type ConsoleContext, call, type Env, type ReplyOf } from '../context';
import { formatBytes } from '../format';
import { renderPage } from '../layout';
import { Card, Empty, Table, When } from '../parts';

/** The tool cuts this to its longest page of a folder. */
const PAGE_BYTES = 128 * KiB;

type Viewed = ReplyOf<'artifact.get'> & { project_id: string; path: string };

/** Views the path that the URL names, within an artifact or an object of any project. */
async function viewNamedPath(c: ConsoleContext, limit = PAGE_BYTES): Promise<Viewed> {
  const file = await c.var.services.store.files.find(c.req.param('id') ?? '');
  if (!file) throw new Refusal('not_found', 'That file is not available.');
  const input = { project_id: file.project_id, artifact_id: file.id, path: c.req.query('path') || '.' };
  return { ...input, ...(await call(c, 'artifact.get', { ...input, offset: c.req.query('offset'), limit })) };
}

const linkTo = (id: string, path: string, { action = '', offset = 0 } = {}): string =>
  `storage/${id}${action}?${new URLSearchParams({ path, offset: String(offset) })}`;

/** HTML and SVG are text here, and only raster images are shown, so nothing from a machine runs in this origin. */
const Contents: FC<{ viewed: Viewed }> = ({ viewed: { artifact_id, kind, path, text, entries = [] } }) => {
  if (kind === 'text') return <pre class="file">{text}</pre>;
  if (kind === 'image') return <img class="file" src={linkTo(artifact_id, path, { action: '/image' })} alt={path} />;
  if (kind === 'binary') return <Empty>It is neither text nor an image of up to 3 MiB.</Empty>;
  return (
    <Table
      rows={entries}
      empty="It is empty."
      columns={[
        {
          title: 'Name',
          cell: (entry) => (
            <a href={linkTo(artifact_id, entry.path)}>
              {posix.basename(entry.path) + (entry.kind === 'folder' ? '/' : '')}
            </a>
          ),
        },
        { title: 'Size', kind: 'number', cell: ({ size_bytes }) => formatBytes(size_bytes) },
        { title: 'Modified', cell: ({ modified_at }) => <When at={modified_at} /> },
      ]}
    />
  );
};

export const storedFileRoutes = new Hono<Env>()
  .get('/storage/:id', async (c) => {
    const viewed = await viewNamedPath(c);
    const { artifact_id, project_id, path, kind, end = 0, total_length = 0, next_page } = viewed;
    const isTop = path === '.';
    const nextOffset = end < total_length ? end : Number(next_page ?? 0);
    const above = posix.dirname(path);
    return renderPage(
      c,
      {
        title: viewed.title ?? viewed.name,
        section: 'storage',
        parent: isTop
          ? { label: 'Storage', href: `storage?project=${project_id}` }
          : { label: above === '.' ? 'All files' : above, href: linkTo(artifact_id, above) },
        lead: viewed.error ?? <code>{artifact_id}</code>,
        aside: (
          <a class="button" href={linkTo(artifact_id, path, { action: '/download' })}>
            {kind === 'folder' ? 'Download all' : 'Download'}
          </a>
        ),
        project: { project_id },
      },
      <Card
        id="contents"
        title={isTop ? 'All files' : path}
        note={kind === 'folder' ? undefined : formatBytes(viewed.size_bytes)}
        aside={nextOffset > 0 && <a href={linkTo(artifact_id, path, { offset: nextOffset })}>More</a>}
      >
        <Contents viewed={viewed} />
      </Card>,
    );
  })
  .get('/storage/:id/image', async (c) => {
    const { base64, media_type } = await viewNamedPath(c, 1);
    if (base64 === undefined || !media_type) throw new Refusal('not_found', 'That file is not an image.');
    return c.body(Buffer.from(base64, 'base64'), 200, { 'content-type': media_type });
  })
  .get('/storage/:id/download', async (c) => {
    const url = (await viewNamedPath(c, 1)).download_url ?? '';
    // The browser may reach the gateway by another address than the one that agents are given.
    return c.redirect(c.var.root.replace(/\/console$/, '') + url.slice(c.var.services.links.base.length));
  });
