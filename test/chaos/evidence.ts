import { execFile } from 'node:child_process';
import { appendFileSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { paginateListObjectsV2 } from '@aws-sdk/client-s3';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import pLimit from 'p-limit';
import { temporalClient } from '../../temporal/connect';
import { BUCKET, postgresProgram } from '../support/backends';
import { failedReplays } from '../support/replay';
import { until } from '../support/until';
import { WEBHOOK_SECRET } from './projects';
import type { Storm } from './storm';
import { downloadFiles } from './written-files';

const SETTLE_MS = 60_000;

const limit = pLimit(16);
const each = (items, step) => Promise.all(items.map((item) => limit(step, item)));

function decoded(value): string {
  if (ArrayBuffer.isView(value)) return Buffer.from(value as Uint8Array).toString();
  if (typeof value === 'string') return `${value} `;
  return value && typeof value === 'object' ? Object.values(value).map(decoded).join('') : '';
}

/** An artifact's `files` are null if it does not download. */
async function readArtifact(caller, artifact_id: string | null) {
  if (!artifact_id) return null;
  const { status, error, download_url } = await caller.call('artifact.get', { artifact_id });
  const download = () => downloadFiles(download_url);
  // The second try is for a connection that was kept open to a gateway which has since been killed.
  const files = download_url
    ? await download()
        .catch(download)
        .catch(() => null)
    : null;
  return { status, error, files };
}

/** What the service says of everything, now that it is over, and what the writers left on their disks. */
async function lastWords({ name, caller }, clouds) {
  return each(await caller.list('sandbox.list', 'sandboxes'), async (lease) => {
    const jobs = await caller.list('sandbox.runs', 'runs', { sandbox_uid: lease.sandbox_uid });
    for (const job of jobs) job.artifact = await readArtifact(caller, job.artifact_id);
    const retained = await readArtifact(caller, lease.retained_artifact_id);
    const rescued = await readArtifact(caller, lease.rescued_artifact_id);
    return { ...lease, project: name, jobs, retained, rescued, disk: clouds.readWork(lease.sandbox_uid) };
  });
}

/** Adds each trial's artifact to what its agent was told, and gives the tasks' leases. */
async function lastWordsOnTasks({ tasks, taskProject: { caller } }: Storm) {
  for (const trial of tasks.flatMap(({ ended }) => ended?.trials ?? []))
    trial.artifact = await readArtifact(caller, trial.artifact_id);
  const listLeases = () => caller.list('sandbox.list', 'sandboxes');
  await until(async () => (await listLeases()).every(({ status }) => status === 'terminated'), SETTLE_MS).catch(
    () => {},
  );
  return listLeases();
}

/** Also replays each, since a worker that kept a run in memory to its end would never have found that it cannot. */
async function saveHistories(address: string, file: string) {
  const client = temporalClient({ connectionOptions: { address }, namespace: 'default' });
  const runs = [];
  for await (const { workflowId, runId } of client.workflow.list()) runs.push({ workflowId, runId });
  async function* saved() {
    for (const { workflowId, runId } of runs) {
      const history = await client.workflow.getHandle(workflowId, runId).fetchHistory();
      appendFileSync(file, `${workflowId} ${decoded(history)}\n`);
      yield { workflowId, history };
    }
  }
  Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [] });
  const unreplayable = await failedReplays(saved());
  await client.connection.close();
  return { histories: runs.length, unreplayable };
}

async function saveStores({ postgres, s3 }, dir: string) {
  await promisify(execFile)(postgresProgram('pg_dump'), ['--file', join(dir, 'database.sql'), postgres.url]);
  mkdirSync(join(dir, 'bucket'));
  for await (const { Contents = [] } of paginateListObjectsV2({ client: s3.client }, { Bucket: BUCKET })) {
    await each(Contents, async ({ Key }) => {
      const { Body } = await s3.client.getObject({ Bucket: BUCKET, Key });
      writeFileSync(join(dir, 'bucket', encodeURIComponent(Key)), await Body.transformToByteArray());
    });
  }
}

/** Lets the sweep and the webhooks finish, then gathers all that the checker reads. */
export async function gather(storm: Storm) {
  const { dir, clouds, collections, service, receiver, projects, planted } = storm;
  const leases = (await Promise.all(projects.map((project) => lastWords(project, clouds)))).flat();
  const hooked = projects.filter(({ hasWebhook }) => hasWebhook).map(({ name }) => name);
  const awaited = leases
    .filter(({ project }) => hooked.includes(project))
    .flatMap(({ sandbox_uid, jobs }) => [sandbox_uid, ...jobs.map(({ job_id }) => job_id)]);
  const isSettled = () => {
    const ends = receiver.events.filter(({ type }) => type === 'job.finished' || type === 'sandbox.terminated');
    const heard = new Set(ends.map(({ data }) => data.job_id ?? data.sandbox_uid));
    return clouds.holdings().length === 0 && awaited.every((id) => heard.has(id));
  };
  // What is still missing then is for the checker to name.
  await until(isSettled, SETTLE_MS).catch(() => {});
  const taskLeases = await lastWordsOnTasks(storm);
  await service.stopProcesses();
  const garbage = { collections: collections.seen, packsRemoved: await collections.countRemoved() };
  await collections.stop();
  if (planted) planted.leak = clouds.all[0].addStranger('merv-planted', projects[0].name).name;

  const [{ histories, unreplayable }] = await Promise.all([
    saveHistories(service.temporal.address, join(dir, 'histories.txt')),
    service.postgres && saveStores(service, dir),
  ]);
  await service.temporal.stop(0);
  const files = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return structuredClone({
    projects: projects.map(({ name, limit, hasWebhook }) => ({ name, limit, hasWebhook })),
    rentals: storm.rentals,
    leases,
    tasks: storm.tasks,
    taskLeases,
    books: clouds.books,
    journal: clouds.journal(),
    webhooks: receiver.events,
    kills: service.kills,
    garbage,
    failures: [...storm.failures, ...service.crashes, ...unreplayable],
    histories,
    files: files.map((entry) => join(entry.parentPath ?? entry.path, entry.name)),
    secrets: [
      'MARKER',
      'PRIVATE KEY',
      WEBHOOK_SECRET.slice(6),
      ...[...projects, storm.taskProject].map(({ key }) => key),
    ],
    planted,
  });
}
