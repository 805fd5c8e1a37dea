import { Hono } from 'hono';
import type { FC } from 'hono/jsx';
import { Refusal } from '../../../contract/errors';
import type { Job } from '../../../contract/job';
import type { Snapshot } from '../../../contract/lease';
import { MiB } from '../../../contract/limits';
import { getLeaseOfAnyProject, readMachineReport } from '../../../operations/leases/overview';
import type { Tables } from '../../../store/db/tables';
import type { Lease } from '../../../store/records/leases';
import { toArtifactReply } from '../../views/files';
import { toJobReply } from '../../views/job';
import { toSnapshot } from '../../views/lease';
import { call, type Env, formReply, historyLink, readForm } from '../context';
import {
  cloudTitle,
  describeHardware,
  formatBytes,
  formatDuration,
  formatRate,
  formatTime,
  humanize,
  UNKNOWN,
  usd,
} from '../format';
import { renderPage } from '../layout';
import { Card, Facts, Stats, When, WithNote } from '../parts';
import { Artifacts, Saving } from './artifacts';
import { JobList, JobLog } from './jobs';
import { endReason, isStuck, LeaseAction, LeaseBadge } from './lease-parts';
import { readSafeguards, Safeguards } from './safeguards';
import { Attempts, unattendedFacts } from './unattended';
import { CHART_POINTS, Usage } from './usage';

const JOBS_SHOWN = 20;

const formatIsoTime = (time: string | null): string | null => time && formatTime(Date.parse(time));
const formatMebibytes = (amount: number | null): string | null => (amount === null ? null : formatBytes(amount * MiB));

const Details: FC<{ machine: Snapshot; lease: Lease; project: string }> = ({ machine, lease, project }) => (
  <Card id="details" title="Details" live>
    <Facts
      items={[
        ['Project', <a href={`projects/${lease.project_id}`}>{project}</a>],
        ['Task', lease.task_id && <a href={`tasks/${lease.task_id}`}>{lease.task_id}</a>],
        ['Experiments', machine.active_experiment_ids.join(', ')],
        ['Instance type', machine.instance_type],
        ['Region', machine.region],
        ['Market', machine.market === 'spot' && 'Spot: the cloud may take it back'],
        ['On demand', machine.on_demand_price_usd_per_hour && formatRate(machine.on_demand_price_usd_per_hour)],
        ['Image', machine.image && <code>{machine.image}</code>],
        ['Name at the cloud', <code>{lease.state.order.name}</code>],
        ['GPU memory', machine.gpu_memory && `${formatMebibytes(machine.gpu_memory)} each`],
        ['GPUs seen', machine.gpu && machine.gpus_seen !== null && `${machine.gpus_seen} of ${machine.gpu_count ?? 1}`],
        ['CPUs', machine.cpu],
        ['Memory', formatMebibytes(machine.memory)],
        ['Disk', machine.disk_gb && `${machine.disk_gb} GB`],
        ['Address', lease.access && <code>{`${lease.access.host}:${lease.access.port}`}</code>],
        ['With the service off, it ends', machine.status !== 'terminated' && formatIsoTime(machine.backstop_at)],
        ...unattendedFacts(machine),
      ]}
    />
  </Card>
);

/** An event is stored in the tools' words, with snake_case names and ISO times. */
const describeEvent = (what: string): string =>
  what
    .replace(/^[a-z_]+/, humanize)
    .replace(/(?<=expires at )\d{4}-\S+Z/i, (time) => (Date.parse(time) ? formatTime(Date.parse(time)) : time));

const Timeline: FC<{ events: Tables['lease_events'][] }> = ({ events }) => (
  <Card id="timeline" title="Timeline" live>
    <ol class="timeline">
      {[...events].reverse().map((event) => (
        <li class={event.status}>
          <WithNote note={formatTime(event.at, 'medium')}>{describeEvent(event.what)}</WithNote>
        </li>
      ))}
    </ol>
  </Card>
);

/** A job that runs is never pushed off the first page by newer ones. */
function openJobsFirst(open: Job[], latest: Job[]): Job[] {
  const openIds = new Set(open.map(({ job_id }) => job_id));
  return [...open, ...latest.filter(({ job_id }) => !openIds.has(job_id))];
}

export const machineRoutes = new Hono<Env>()
  .get('/machines/:uid', async (c) => {
    const { services } = c.var;
    const report = await readMachineReport(services, c.req.param('uid'));
    const { lease, project, events, files } = report;
    const { id: sandbox_uid, project_id } = lease;
    const { job: job_id, page } = c.req.query();
    const [{ runs, next_page }, namedJob] = await Promise.all([
      call(c, 'sandbox.runs', { project_id, sandbox_uid, limit: JOBS_SHOWN, page }),
      job_id ? call(c, 'sandbox.job', { project_id, job_id }) : undefined,
    ]);
    const subject = namedJob ? { job_id } : { sandbox_uid };
    const { samples } = await call(c, 'sandbox.usage', { project_id, ...subject, points: CHART_POINTS });
    const machine = toSnapshot(lease);
    const openJobs = report.openJobs.map((job) => toJobReply(services.links, job));
    const jobs = page ? runs : openJobsFirst(openJobs, runs);
    const shown = namedJob ?? jobs[0];
    const history = historyLink(c, sandbox_uid);
    const end = machine.terminated_at ?? machine.expires_at;
    const { detail, retain_error } = machine;
    const wasRetainCleared = !machine.retain?.length;
    const unsaidLoss = !wasRetainCleared && retain_error && !detail?.includes(retain_error) && retain_error;
    return renderPage(
      c,
      {
        title: `${describeHardware(machine)} on ${cloudTitle(machine.provider)}`,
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
            <LeaseAction machine={machine} use={report} />
          </>
        ),
      },
      <>
        <div id="detail" class="stack" data-live="">
          {machine.detail && <p class={`notice ${isStuck(machine) ? 'bad' : 'warn'}`}>{machine.detail}</p>}
          {machine.saving && <Saving saving={machine.saving} />}
          {!!machine.retain_skipped && <p class="notice bad">Some of the paths that it was to keep were skipped.</p>}
          {unsaidLoss && <p class="notice bad">Not all of its retained paths were kept. {unsaidLoss}</p>}
        </div>
        <Stats
          items={[
            { label: 'Rate', value: formatRate(machine.price_usd_per_hour), note: 'from order to deletion' },
            { label: 'Cost', value: usd(machine.cost_usd), note: endReason(machine) ?? 'so far' },
            {
              label: 'Held for',
              value: lease.ordered_at
                ? formatDuration((lease.terminated_at ?? Date.now()) - lease.ordered_at)
                : UNKNOWN,
              note: `of a ${formatDuration(machine.time_limit * 1000)} lease`,
            },
            { label: machine.terminated_at ? 'Ended' : 'Expires', value: <When at={end} />, note: formatIsoTime(end) },
          ]}
        />
        <div class="columns">
          <div class="stack">
            <JobList
              jobs={jobs}
              shown={shown}
              older={next_page ? `machines/${sandbox_uid}?page=${next_page}` : undefined}
            />
            <JobLog job={shown} history={shown && historyLink(c, shown.job_id)} />
            <Usage samples={samples} machine={machine} job={namedJob} />
            <Artifacts artifacts={files.map((file) => toArtifactReply(services.links, file))} machine={machine} />
            <Safeguards machine={machine} />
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
  .get('/files/:id', async (c) => {
    const { store, links } = c.var.services;
    const file = await store.files.find(c.req.param('id'));
    const path = c.req.query('path');
    const wanted = file && path && { project_id: file.project_id, artifact_id: file.id, path };
    const url = wanted ? (await call(c, 'artifact.get', wanted)).download_url : file && links.download(file);
    if (!url) throw new Refusal('not_found', 'That file is not available.');
    // The browser may reach the gateway by another address than the one that agents are given.
    return c.redirect(c.var.root.replace(/\/console$/, '') + url.slice(links.base.length));
  })
  .post('/machines/:uid/jobs/:job/cancel', async (c) => {
    const { project_id } = await getLeaseOfAnyProject(c.var.services, c.req.param('uid'));
    await call(c, 'sandbox.job', { project_id, job_id: c.req.param('job'), cancel: true });
    return formReply(c, { message: 'The job was told to stop.' });
  })
  .post('/machines/:uid/safeguards', async (c) => {
    const lease = await getLeaseOfAnyProject(c.var.services, c.req.param('uid'));
    const changes = readSafeguards(await readForm(c), toSnapshot(lease));
    await call(c, 'sandbox.update', { project_id: lease.project_id, sandbox_uid: lease.id, ...changes });
    return formReply(c, { message: 'Saved.' });
  })
  .post('/machines/:uid/stop', async (c) => {
    const { id, project_id } = await getLeaseOfAnyProject(c.var.services, c.req.param('uid'));
    await call(c, 'sandbox.terminate', { project_id, sandbox_uid: id });
    return formReply(c, { message: 'Stopping. It bills until its cloud confirms the deletion.' });
  })
  .post('/machines/:uid/write-off', async (c) => {
    const { id, project_id } = await getLeaseOfAnyProject(c.var.services, c.req.param('uid'));
    await call(c, 'sandbox.terminate', { project_id, sandbox_uid: id, write_off: true });
    return formReply(c, { message: 'Its books are being closed.' });
  });
