import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startGateway } from '../../api';
import { openBackend } from '../../cli/service/backend';
import { readSettings } from '../../cli/settings';
import { Caller } from '../support/agent';
import { freePort } from '../support/ports';
import { sha256 } from '../support/story';

export const RECORDED = join(__dirname, 'recorded');
export const MASTER_KEY = 'the-master-key-of-every-record';

/** Advice may be reworded, and addresses are those of the gateway that answers. */
const PASSING = /^(hint|next|wait_url|download_url|fields)$/;

/** All that a copy of a recorded data folder tells its callers, as at the time of the record. Temporal is down. */
export async function readEverything(folder: string, { at, keys }) {
  const dir = mkdtempSync(join(tmpdir(), 'merv-recorded-'));
  cpSync(join(folder, 'data'), dir, { recursive: true });
  const variables = { MERV_DATA_DIR: dir, MERV_MASTER_KEY: MASTER_KEY, MERV_PORT: '0', MERV_LOG_LEVEL: 'silent' };
  const settings = readSettings(variables, { localProvider: true });
  const connectionOptions = { address: `127.0.0.1:${await freePort()}` };
  const backend = await openBackend(settings, { connectionOptions, namespace: 'default' });
  const gateway = await startGateway(backend);
  const { now } = Date;
  Date.now = () => at;
  try {
    const admin = new Caller(gateway.url, settings.adminKey);
    const replies = { projects: await admin.call('project.list'), audit: await admin.call('audit.list') };
    for (const { project_id } of replies.projects.projects) {
      for (const tool of ['key.list', 'secret.list'])
        replies[`${tool} ${project_id}`] = await admin.call(tool, { project_id });
    }
    for (const [n, key] of keys.entries()) replies[`agent ${n}`] = await readProject(new Caller(gateway.url, key));
    replies.sealed = await openSealed(backend.store, replies.projects.projects);
    return JSON.parse(JSON.stringify(replies, (name, value) => (PASSING.test(name) ? undefined : value)));
  } finally {
    Date.now = now;
    await gateway.stop();
    await backend.close();
    rmSync(dir, { recursive: true });
  }
}

async function readProject(agent: Caller) {
  const replies = {};
  const ask = async (tool: string, input = {}) => {
    const reply = await agent.call(tool, input);
    if (reply.download_url)
      reply.downloaded = sha256(Buffer.from(await (await fetch(reply.download_url)).arrayBuffer()));
    replies[[tool, ...Object.values(input)].join(' ')] = reply;
    return reply;
  };
  await ask('spend.report');
  for (const { id } of (await ask('storage.find')).objects) await ask('storage.find', { object_id: id });
  for (const { sandbox_uid, experiment_id, retained_artifact_id } of (await ask('sandbox.list')).sandboxes) {
    if (experiment_id) await ask('experiment.get', { experiment_id });
    if (retained_artifact_id) await ask('artifact.get', { artifact_id: retained_artifact_id });
    for (const { job_id, artifact_id, outputs } of (await ask('sandbox.runs', { sandbox_uid })).runs) {
      for (const { stream, total_length } of outputs) if (total_length) await ask('sandbox.job', { job_id, stream });
      if (artifact_id) await ask('artifact.get', { artifact_id });
    }
  }
  return replies;
}

/** No tool returns these. */
async function openSealed(store, projects) {
  const opened = [];
  for (const { id } of await store.accounts.listInUse()) opened.push(await store.accounts.open(id));
  for (const { project_id } of projects) opened.push(await store.secrets.webhook(project_id));
  for (const { state } of await store.leases.notTerminated()) {
    for (const job of await store.jobs.listUnfinished(state))
      opened.push(store.jobSecrets.unsealEnv(job), store.jobSecrets.unsealSecrets(job));
  }
  return opened.map((value) => sha256(JSON.stringify(value ?? null))).sort();
}
