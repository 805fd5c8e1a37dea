import { Hono } from 'hono';
import type { FC } from 'hono/jsx';
import { Refusal } from '../../../contract/errors';
import type { Snapshot } from '../../../contract/lease';
import { KiB, MiB } from '../../../contract/limits';
import type { FileRow } from '../../../store/files';
import type { Lease } from '../../../store/leases';
import type { Tables } from '../../../store/tables';
import { snapshotOf } from '../../views/lease';
import { type Ctx, call, done, type Env } from '../context';
import { cloudTitle, hardware, moment, rate, size, span, UNKNOWN, usd, words } from '../format';
import { page } from '../layout';
import { Badge, Card, Facts, Stats, Table, Two, When } from '../parts';
import { JobList, JobLog } from './jobs';
import { endReason, isStuck, LeaseAction, LeaseBadge } from './lease-parts';
import { Attempts, unattendedFacts } from './unattended';

const JOBS_SHOWN = 20;
const FILES_SHOWN = 100;
const LOG_BYTES = 128 * KiB;

async function leaseOf(c: Ctx): Promise<Lease> {
  const lease = await c.var.services.store.leases.find(c.req.param('uid') ?? '');
  if (!lease) throw new Refusal('not_found', 'There is no such machine.');
  return lease;
}

function historyOf(c: Ctx, workflowId: string): string | undefined {
  const { settings, workflows } = c.var.services;
  const namespace = encodeURIComponent(workflows.client.options.namespace);
  return settings.temporalUi && `${settings.temporalUi}/namespaces/${namespace}/workflows/${workflowId}`;
}

const at = (time: string | null): string | null => time && moment(Date.parse(time));
const mebibytes = (amount: number | null): string | null => (amount === null ? null : size(amount * MiB));

const Details: FC<{ machine: Snapshot; lease: Lease; project: string }> = ({ machine, lease, project }) => (
  <Card id="details" title="Details" live>
    <Facts
      items={[
        ['Project', <a href={`projects/${lease.project_id}`}>{project}</a>],
        ['Experiments', machine.active_experiment_ids.join(', ')],
        ['Instance type', machine.instance_type],
        ['Region', machine.region],
        ['Name at the cloud', <code>{lease.state.order.name}</code>],
        ['GPU memory', machine.gpu_memory && `${mebibytes(machine.gpu_memory)} each`],
        ['GPUs seen', machine.gpu && machine.gpus_seen !== null && `${machine.gpus_seen} of ${machine.gpu_count ?? 1}`],
        ['CPUs', machine.cpu],
        ['Memory', mebibytes(machine.memory)],
        ['Disk', machine.disk_gb && `${machine.disk_gb} GB`],
        ['Address', lease.access && <code>{`${lease.access.host}:${lease.access.port}`}</code>],
        ['Cloud ends it by', machine.status !== 'terminated' && at(machine.backstop_at)],
        ...unattendedFacts(machine),
      ]}
    />
  </Card>
);

const readable = (what: string): string =>
  what
    .replace(/^[a-z_]+/, words)
    .replace(/(?<=expires at )\d{4}-\S+Z/i, (time) => (Date.parse(time) ? moment(Date.parse(time)) : time));

const Timeline: FC<{ events: Tables['lease_events'][] }> = ({ events }) => (
  <Card id="timeline" title="Timeline" live>
    <ol class="timeline">
      {[...events].reverse().map((event) => (
        <li class={event.status}>
          <Two under={moment(event.at, 'medium')}>{readable(event.what)}</Two>
        </li>
      ))}
    </ol>
  </Card>
);

const Files: FC<{ files: FileRow[] }> = ({ files }) => (
  <Card id="files" title="Artifacts" live>
    <Table
      rows={files}
      empty="Nothing has been kept from this machine."
      columns={[
        { title: 'File', cell: (file) => <Two under={<code>{file.id}</code>}>{file.title ?? file.name}</Two> },
        {
          title: 'Status',
          cell: ({ status, error }) => (
            <Two under={error}>
              <Badge tone={status === 'available' ? 'good' : status === 'failed' ? 'bad' : 'quiet'}>
                {words(status)}
              </Badge>
            </Two>
          ),
        },
        { title: 'Size', kind: 'number', cell: (file) => size(file.size_bytes) },
        {
          title: 'Actions',
          kind: 'actions',
          cell: ({ id, status }) =>
            status === 'available' && (
              <a class="button" href={`files/${id}`} aria-label={`Download ${id}`}>
                Download
              </a>
            ),
        },
      ]}
    />
  </Card>
);

export const machineRoutes = new Hono<Env>()
  .get('/machines/:uid', async (c) => {
    const { store } = c.var.services;
    const lease = await leaseOf(c);
    const { id: sandbox_uid, project_id, state } = lease;
    const job_id = c.req.query('job');
    const [project, events, files, { runs, next_page }, named] = await Promise.all([
      store.projects.get(project_id),
      store.leases.timeline(sandbox_uid),
      store.files.fromMachine(sandbox_uid, FILES_SHOWN),
      call(c, 'sandbox.runs', { project_id, sandbox_uid, limit: JOBS_SHOWN, page: c.req.query('page') }),
      job_id ? call(c, 'sandbox.job', { project_id, job_id }) : undefined,
    ]);
    const [machine, shown, history] = [snapshotOf(lease), named ?? runs[0], historyOf(c, sandbox_uid)];
    const end = machine.terminated_at ?? machine.expires_at;
    return page(
      c,
      {
        title: `${hardware(machine)} on ${cloudTitle(machine.provider)}`,
        section: 'machines',
        parent: { label: 'Machines', href: 'machines' },
        project: { project_id },
        polls: true,
        lead: (
          <>
            <LeaseBadge machine={machine} /> <code>{sandbox_uid}</code>
          </>
        ),
        aside: (
          <>
            {history && (
              <a class="button" href={history}>
                History in Temporal ↗
              </a>
            )}
            <LeaseAction machine={machine} />
          </>
        ),
      },
      <>
        <div id="detail" class="stack" data-live="">
          {machine.detail && <p class={`notice ${isStuck(machine) ? 'bad' : 'warn'}`}>{machine.detail}</p>}
          {machine.retain_error && <p class="notice bad">Its results were not kept. {machine.retain_error}</p>}
          {!!machine.retain_skipped && <p class="notice bad">Some of the paths that it was to keep were skipped.</p>}
        </div>
        <Stats
          items={[
            { label: 'Rate', value: rate(machine.price_usd_per_hour), note: 'from order to deletion' },
            { label: 'Cost', value: usd(machine.cost_usd), note: endReason(machine) ?? 'so far' },
            {
              label: 'Held for',
              value: state.ordered_at ? span((state.terminated_at ?? Date.now()) - state.ordered_at) : UNKNOWN,
              note: `of a ${span(machine.time_limit * 1000)} lease`,
            },
            { label: machine.terminated_at ? 'Ended' : 'Expires', value: <When at={end} />, note: at(end) },
          ]}
        />
        <div class="columns">
          <div class="stack">
            <JobList
              jobs={runs}
              shown={shown}
              older={next_page ? `machines/${sandbox_uid}?page=${next_page}` : undefined}
            />
            <JobLog job={shown} history={shown && historyOf(c, shown.job_id)} />
            <Files files={files} />
            <div id="attempts" class="stack" data-live="">
              {machine.attempts?.length ? <Attempts attempts={machine.attempts} /> : null}
            </div>
          </div>
          <div class="stack">
            <Details machine={machine} lease={lease} project={project.name} />
            <Timeline events={events} />
          </div>
        </div>
      </>,
    );
  })
  .get('/machines/:uid/jobs/:job/:stream', async (c) => {
    const { project_id } = await leaseOf(c);
    const offset = c.req.query('offset');
    const range = offset ? { offset, limit: LOG_BYTES } : { tail: LOG_BYTES };
    const { job: job_id, stream } = c.req.param();
    return c.json((await call(c, 'sandbox.job', { project_id, job_id, stream, ...range })).output);
  })
  .get('/files/:id', async (c) => {
    const { store, links } = c.var.services;
    const file = await store.files.find(c.req.param('id'));
    const url = file && links.download(file);
    if (!url) throw new Refusal('not_found', 'That file is not available.');
    // The browser may reach the gateway by another address than the one that agents are given.
    return c.redirect(c.var.root.replace(/\/console$/, '') + url.slice(links.base.length));
  })
  .post('/machines/:uid/jobs/:job/cancel', async (c) => {
    const { project_id } = await leaseOf(c);
    await call(c, 'sandbox.job', { project_id, job_id: c.req.param('job'), cancel: true });
    return done(c, { message: 'The job was told to stop.' });
  })
  .post('/machines/:uid/stop', async (c) => {
    const { id, project_id } = await leaseOf(c);
    await call(c, 'sandbox.terminate', { project_id, sandbox_uid: id });
    return done(c, { message: 'Stopping. It bills until its cloud confirms the deletion.' });
  })
  .post('/machines/:uid/write-off', async (c) => {
    const { id, project_id } = await leaseOf(c);
    await call(c, 'sandbox.terminate', { project_id, sandbox_uid: id, write_off: true });
    return done(c, { message: 'Its books are being closed.' });
  });
