import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { MervClient, ToolOutput } from '../../api/client';

const exec = promisify(execFile);
export const step = (text: string): void => console.log(`\n${text}`);
export const show = (text: string): void => console.log(text.trimEnd().replace(/^/gm, '   '));

/** Does what an agent would, through the same tools. */
export async function tellStory(agent: MervClient, folder: string): Promise<void> {
  const key = join(folder, 'key');
  await exec('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', key]);

  step('1. Rent a machine (sandbox.request)');
  const sandbox_uid = await rent(agent, key);

  step('2. Train a small model as a durable job (sandbox.run)');
  const log = await train(agent, sandbox_uid);

  step('3. Pull the results with rsync (sandbox.pull_outputs)');
  await pullResults(agent, sandbox_uid, key, folder);
  const model = await readFile(join(folder, 'results/model.json'), 'utf8');
  const hash = createHash('sha256').update(model).digest('hex');
  if (!log.includes(hash)) throw new Error('The pulled file is not the one that the job wrote.');
  show(`results/model.json has the hash that the job printed: ${model}`);

  step('4. Give the machine back, in two steps (sandbox.release)');
  await release(agent, sandbox_uid);
}

async function rent(agent: MervClient, key: string): Promise<string> {
  const { errors } = await agent.call('sandbox.options', {});
  if (errors[0]) throw new Error(errors[0].message);
  const public_key = await readFile(`${key}.pub`, 'utf8');
  const { sandbox_uid = '' } = await agent.call('sandbox.request', {
    public_key,
    instance_type: 'local',
    experiment_id: 'demo',
    time_limit: 600,
  });
  const { ssh } = await awaitStatus(agent, sandbox_uid, 'running');
  show(`${sandbox_uid} is running at ${ssh?.user}@${ssh?.host}:${ssh?.port}`);
  return sandbox_uid;
}

/** Gives what the job printed. */
async function train(agent: MervClient, sandbox_uid: string): Promise<string> {
  const command = await readFile(join(__dirname, 'train.sh'), 'utf8');
  const { job_id } = await agent.call('sandbox.run', { sandbox_uid, command, name: 'train', timeout_seconds: 20 });
  const job = await agent.call('sandbox.job', { job_id, wait_seconds: 30, stream: 'stdout' });
  show(`${job.output?.text}${job_id} ${job.state} with exit code ${job.exit_code}`);
  if (job.state !== 'succeeded') throw new Error('The job did not succeed.');
  return job.output?.text ?? '';
}

async function pullResults(agent: MervClient, sandbox_uid: string, key: string, folder: string): Promise<void> {
  const pull = await agent.call('sandbox.pull_outputs', { sandbox_uid });
  const files = {
    '<key_path>': key,
    '<certificate_path>': `${key}.cert`,
    '<known_hosts_path>': `${key}.hosts`,
    '<local-destination>': folder,
  };
  await writeFile(files['<certificate_path>'], pull.ssh.certificate);
  await writeFile(files['<known_hosts_path>'], pull.ssh.known_hosts);
  let command = pull.command;
  for (const [placeholder, path] of Object.entries(files)) command = command.replaceAll(placeholder, () => path);
  await exec('sh', ['-c', command]);
}

async function release(agent: MervClient, sandbox_uid: string): Promise<void> {
  const { status, checklist } = await agent.call('sandbox.release', { sandbox_uid });
  show(`${status}: this would destroy ${checklist?.[0]?.workspace?.map(({ path }) => path).join(', ')}`);
  show((await agent.call('sandbox.release', { sandbox_uid, confirm_retained: true })).status);
  show((await awaitStatus(agent, sandbox_uid, 'terminated')).status);
}

export async function awaitStatus(
  client: MervClient,
  sandbox_uid: string,
  wanted: 'running' | 'terminated',
): Promise<ToolOutput<'sandbox.get'>> {
  for (let tries = 0; tries < 4; tries++) {
    const facts = await client.call('sandbox.get', { sandbox_uid, wait_seconds: 30 });
    if (facts.status === wanted) return facts;
    if (facts.status === 'terminated') throw new Error(`The machine ended (${facts.end_reason}): ${facts.detail}`);
  }
  throw new Error(`The machine did not become ${wanted} in two minutes.`);
}
