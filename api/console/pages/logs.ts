import { Readable } from 'node:stream';
import { Hono } from 'hono';
import { KiB } from '../../../contract/limits';
import type { Range } from '../../../operations/jobs/log-page';
import { getLeaseOfAnyProject } from '../../../operations/leases/overview';
import { renderScreen } from '../../views/screen';
import { type ConsoleContext, call, type Env, type ReplyOf } from '../context';

const PAGE_BYTES = 128 * KiB;
/** A pane opens on a log's last page, and grows to this size before it starts again from the last page. */
const PANE_BYTES = 2 * PAGE_BYTES;

type LogPage = NonNullable<ReplyOf<'sandbox.job'>['output']>;

async function fetchLogPage(c: ConsoleContext, range: Range): Promise<LogPage> {
  const { project_id } = await getLeaseOfAnyProject(c.var.services, c.req.param('uid') ?? '');
  const target = { project_id, job_id: c.req.param('job'), stream: c.req.param('stream') };
  return (await call(c, 'sandbox.job', { ...target, ...range })).output as LogPage;
}

/** Ends where the log ended when `first` was read, so that the log of a running job has an end too. */
async function* readToEnd(c: ConsoleContext, first: LogPage): AsyncGenerator<Buffer> {
  let page = first;
  let offset = 0;
  while (page.end > offset) {
    if (page.start > offset) yield Buffer.from(`[${page.start - offset} bytes are no longer kept]\n`);
    yield Buffer.from(page.text);
    offset = page.end;
    if (offset >= first.total_length) return;
    page = await fetchLogPage(c, { offset, limit: PAGE_BYTES });
  }
}

export const logRoutes = new Hono<Env>()
  .basePath('/machines/:uid/jobs/:job/:stream')
  .get('/', async (c) => {
    const { total_length, complete } = await fetchLogPage(c, { tail: 0 });
    return c.json({ total_length, complete });
  })
  // A bar redraws earlier lines, so a pane is always drawn whole, from the offset at which it started.
  .get('/screen', async (c) => {
    const offset = c.req.query('start') ? Number(c.req.query('start')) : undefined;
    const page = await fetchLogPage(c, offset === undefined ? { tail: PAGE_BYTES } : { offset, limit: PANE_BYTES });
    const { start, total_length, complete } = page;
    if (total_length - (offset ?? start) > PANE_BYTES) return c.json({ isFull: true });
    const { text, isCut } = await renderScreen(page.text);
    return c.json({ text, start, total_length, complete, isCut: isCut || start > 0 });
  })
  .get('/download', async (c) => {
    const first = await fetchLogPage(c, { offset: 0, limit: PAGE_BYTES });
    const name = encodeURIComponent(`${c.req.param('job')}.${c.req.param('stream')}.log`);
    return c.body(Readable.toWeb(Readable.from(readToEnd(c, first))) as ReadableStream, 200, {
      'content-type': 'text/plain; charset=utf-8',
      'content-disposition': `attachment; filename="${name}"`,
    });
  });
