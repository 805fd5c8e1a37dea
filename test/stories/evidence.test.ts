import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { quote } from '../../machine/shell';
import { killHost } from '../../providers/local/host';
import { Sealer } from '../../store/seal';
import { sh } from '../support/agent';
import { GATE, HOSTILE_NAMES, KILL_SSHD, outcome, secondsBetween, sha256, useWorld } from '../support/story';
import { until } from '../support/until';
import { describeFolders } from './files/folders.suite';
import { describeMcpStory } from './files/mcp-story.suite';
import { describeNoShell } from './files/no-shell.suite';
import { blockSaves } from './results/artifacts';

const masterKey = 'the-master-key';
const { world, rented } = useWorld({ env: { MERV_MASTER_KEY: masterKey } });
const DAYS_KEPT = 60;

const urlIn = (line: string) => /http:[^']+/.exec(line)[0];
const filesIn = (folder: string) => readdirSync(folder, { recursive: true }).sort();
const daysLeft = ({ expires_at }) => Math.round(secondsBetween(new Date().toISOString(), expires_at) / 86_400);

/** Downloads a job's artifact, checks its hash and unpacks it. */
async function unpacked(agent, { artifact_id }) {
  const artifact = await agent.call('artifact.get', { artifact_id });
  expect(artifact).toMatchObject({ status: 'available', error: null });
  const cwd = mkdtempSync(join(agent.dir, 'artifact '));
  const line = `curl -fsS -o all ${quote(artifact.download_url)} && mkdir files && tar -xzf all -C files`;
  expect(await sh(line, { cwd })).toMatchObject({ code: 0 });
  const bytes = readFileSync(join(cwd, 'all'));
  expect(artifact).toMatchObject({ sha256: sha256(bytes), size_bytes: bytes.length });
  return { ...artifact, folder: join(cwd, 'files') };
}

/** A machine with a file `model`, whose copy into storage is held up by a store that refuses it until `go`. */
async function withHeldCopy() {
  const machine = await rented();
  const { agent, sandbox_uid } = machine;
  await machine.run('head -c 3M /dev/urandom >model');
  const go = blockSaves(machine);
  const submitted = await agent.call('storage.submit', { sandbox_uid, path: 'model', kind: 'model' });
  await until(async () => (await agent.call('sandbox.job', { job_id: submitted.job.job_id })).detail !== null);
  const find = () => agent.call('storage.find', { object_id: submitted.object.id });
  expect(await find()).toMatchObject({ object: { status: 'uploading' }, download_url: null });
  return { ...machine, ...submitted, go, find, content_sha256: sha256(readFileSync(machine.file('model'))) };
}

test.concurrent('the returned rsync command brings back any name, and nothing from outside', async () => {
  const { agent, sandbox_uid, run } = await rented();
  const refused = (paths) => agent.refused('sandbox.pull_outputs', { sandbox_uid, paths });
  expect(await refused(null)).toMatchObject({ status: 404, code: 'not_found' });
  expect(await refused('../etc')).toMatchObject({ status: 400, message: expect.stringContaining('outside') });
  await run(`for name in ${HOSTILE_NAMES.map(quote).join(' ')}; do printf %s "$name" >"./$name"; done
    mkdir -p results/deep; echo big >data/set; echo a >results/deep/a; echo b >results/b; echo r >report.md
    ln -s ../report.md results/inside; ln -s /etc/passwd results/outside`);

  const usual = await agent.pull({ sandbox_uid });
  expect(usual).toMatchObject({ paths: ['results', 'report.md'], skipped: [{ path: 'results/outside' }] });
  expect(filesIn(usual.folder).join(' ')).toBe(
    'report.md results results/b results/deep results/deep/a results/inside',
  );
  expect(readFileSync(join(usual.folder, 'results/inside'), 'utf8')).toBe('r\n');

  const odd = await agent.pull({ sandbox_uid, paths: [...HOSTILE_NAMES, 'absent'] });
  expect([odd.missing, filesIn(odd.folder)]).toEqual([['absent'], [...HOSTILE_NAMES].sort()]);
  for (const name of HOSTILE_NAMES) expect(readFileSync(join(odd.folder, name), 'utf8')).toBe(name);

  const paths = ['results/deep/', './results/deep', '/workspace/results/deep', 'data/set'];
  const nested = await agent.pull({ sandbox_uid, paths });
  expect(nested.paths).toEqual(['results/deep', 'data/set']);
  expect(filesIn(nested.folder).join(' ')).toBe('data data/set results results/deep results/deep/a');
  expect(filesIn((await agent.pull({ sandbox_uid, paths: '/workspace' })).folder)).not.toContain('data/set');
  const wrongHost = { ...nested.ssh, known_hosts: nested.ssh.known_hosts.replace(/ .*/, ` ${agent.publicKey}`) };
  const { stderr } = await sh(agent.fill(nested.command, wrongHost, nested.folder));
  expect(stderr).toContain('Host key verification failed');
});

test.concurrent("a job's outputs are captured however it ends, and a failed capture leaves its outcome true", async () => {
  const { agent, sandbox_uid, run, start, go } = await rented();
  await run(
    'mkdir -p work/out; echo kept >work/out/a; echo big >data/set; ln -s /etc/passwd work/out/x; ln -s /etc etc',
  );
  const where = { cwd: 'work', outputs: 'out' };
  const { job_id } = await start(`echo ready; ${GATE}`, where);
  const jobs = await Promise.all([
    run('true', { outputs: '/workspace/work/out/' }),
    run('exit 2', where),
    run(GATE, { ...where, timeout_seconds: 1 }),
    agent.call('sandbox.job', { job_id, cancel: true }).then((job) => agent.awaitEnd(job)),
  ]);
  expect(jobs.map(({ state }) => state)).toEqual(['succeeded', 'failed', 'timed_out', 'cancelled']);
  for (const [outputs, cause] of Object.entries({ absent: 'absent', etc: 'outside', 'work/out/a': 'not a folder' })) {
    const { artifact_id, state } = await run('true', { outputs });
    const failed = { status: 'failed', error: expect.stringContaining(cause), download_url: null, sha256: null };
    expect([state, await agent.call('artifact.get', { artifact_id })]).toMatchObject(['succeeded', failed]);
  }
  go();
  const whole = await run('true', { outputs: '.' });

  await agent.release(sandbox_uid);
  for (const job of jobs) {
    const artifact = await unpacked(agent, job);
    expect([filesIn(artifact.folder), artifact.skipped, daysLeft(artifact)]).toMatchObject([
      ['a'],
      [{ path: 'x' }],
      DAYS_KEPT,
    ]);
    expect(readFileSync(join(artifact.folder, 'a'), 'utf8')).toBe('kept\n');
  }
  expect(filesIn((await unpacked(agent, whole)).folder)).toEqual(['go', 'work', 'work/out', 'work/out/a']);
});

test.concurrent('an artifact of any name is uploaded once, and downloaded as an attachment', async () => {
  const agent = await (await world()).agent();
  const here = { cwd: agent.dir };
  for (const path of [...HOSTILE_NAMES, '-', '100%41.html']) {
    writeFileSync(join(agent.dir, path), path);
    const { artifact_id, run } = await agent.call('artifact.upload', { path, title: 'A figure', experiment_id: 'e' });
    expect(await agent.call('artifact.get', { artifact_id })).toMatchObject({
      status: 'uploading',
      download_url: null,
    });
    expect(await sh(run, here)).toMatchObject({ code: 0 });
    writeFileSync(join(agent.dir, path), 'other bytes');
    expect(await sh(run, here)).toMatchObject({ code: 22, stdout: expect.stringContaining('used already') });
    const artifact = await agent.call('artifact.get', { artifact_id });
    expect(artifact).toMatchObject({ status: 'available', sha256: sha256(path) });
    const response = await fetch(artifact.download_url);
    expect([await response.text(), response.headers.get('content-disposition')]).toEqual([
      path,
      expect.stringMatching(/^attachment; /),
    ]);
  }
  expect(existsSync(join(agent.dir, 'pwned'))).toBe(false);
  expect((await agent.call('artifact.upload', { path: '/workspace/a' })).hint).toContain('sandbox.pull_outputs');
  expect(await agent.refused('artifact.upload', { path: 'results/' })).toMatchObject({ status: 400 });

  const { artifact_id, run } = await agent.call('artifact.upload', { path: 'big' });
  await sh('truncate -s 101M big', here);
  expect(await sh(run, here)).toMatchObject({ code: 22, stdout: expect.stringContaining('too_large') });
  expect(await agent.call('artifact.get', { artifact_id })).toMatchObject({ status: 'failed' });
});

test.concurrent('a URL that is expired, altered or signed for another use stores nothing, nor half an upload', async () => {
  const agent = await (await world()).agent();
  const { artifact_id, run } = await agent.call('artifact.upload', { path: 'key.pub' });
  const url = urlIn(run);
  const expired = `${agent.url}/upload/${artifact_id}/1/${new Sealer(masterKey).sign('upload', artifact_id, '1')}`;
  for (const [address, method, cause] of [
    [expired, 'PUT', 'has expired'],
    [url.replace(/\/(\d+)\/(\w+)$/, '/9$1/$2'), 'PUT', 'not valid'],
    [url.replace('/upload/', '/download/'), 'GET', 'not valid'],
  ]) {
    const response = await fetch(address, { method });
    expect([response.status, await response.text()]).toEqual([403, expect.stringContaining(cause)]);
  }

  const broken = request(url, { method: 'PUT', headers: { 'content-length': 100 } }).on('error', () => {});
  broken.write('half');
  await until(async () => existsSync(join((await world()).dataDir, 'blobs/files', artifact_id)));
  broken.destroy();
  expect(await agent.call('artifact.get', { artifact_id })).toMatchObject({ status: 'uploading' });
  await until(async () => (await sh(run, { cwd: agent.dir })).code === 0);
  expect(await agent.call('artifact.get', { artifact_id })).toMatchObject({ sha256: sha256(agent.publicKey) });
});

test.concurrent("storage keeps versions of a caller's file, and wrong bytes never become available", async () => {
  const agent = await (await world()).agent();
  const here = { cwd: agent.dir };
  const submit = async (bytes, claims = {}, path = 'set') => {
    writeFileSync(join(agent.dir, path), bytes);
    const truth = { sha256: sha256(bytes).toUpperCase(), size_bytes: String(Buffer.byteLength(bytes)) };
    const { object, run } = await agent.call('storage.submit', { path, kind: 'Dataset', ...truth, ...claims });
    const { code, stdout } = await sh(run, here);
    return { code, stdout, ...(await agent.call('storage.find', { object_id: object.id })).object };
  };
  const big = randomBytes(3_000_000);
  expect(await submit('')).toMatchObject({ code: 0, version: 1, status: 'available', size_bytes: 0 });
  const second = await submit(big);
  expect(second).toMatchObject({ name: 'set', version: 2, kind: 'dataset', content_sha256: sha256(big) });
  for (const claims of [{ sha256: sha256('other') }, { size_bytes: 10 }, { size_bytes: 4_000_000 }]) {
    const stdout = expect.stringContaining(Object.keys(claims)[0]);
    expect(await submit(big, claims)).toMatchObject({ code: 22, stdout, status: 'failed' });
  }
  const find = (input) => agent.call('storage.find', input);
  expect(await find({ name: 'set' })).toMatchObject({ object: { version: 2 }, download_url: expect.any(String) });
  expect(await find({ name: 'set', version: 1 })).toMatchObject({ object: { version: 1 } });
  expect((await find({})).objects.map(({ version }) => version)).toEqual([5, 4, 3, 2, 1]);
  expect(await agent.refused('storage.fetch', { name: 'set', version: 3, path: 'x' })).toMatchObject({ status: 404 });
  const claim = { path: 'x', kind: 'other', size_bytes: 51 * 2 ** 30, sha256: sha256('') };
  expect(await agent.refused('storage.submit', claim)).toMatchObject({ status: 413, code: 'too_large' });
  expect(await agent.refused('storage.submit', { path: 'x', kind: 'other' })).toMatchObject({ status: 400 });

  const fetchTo = async (path, name = 'set') => (await agent.call('storage.fetch', { name, path })).run;
  const names = [...HOSTILE_NAMES, 'x'.repeat(255)];
  for (const name of names) {
    expect(await submit(name, {}, name)).toMatchObject({ code: 0, name });
    expect(await sh(await fetchTo(`got/${name}`, name), here)).toMatchObject({ code: 0 });
    expect(readFileSync(join(agent.dir, 'got', name), 'utf8')).toBe(name);
  }
  writeFileSync(join(agent.dir, 'got/set.part'), 'mine');
  const tampered = (await fetchTo('got/set')).replace(sha256(big), sha256('other'));
  expect(await sh(tampered, here)).toMatchObject({ code: 1, stderr: expect.stringContaining('wrong sha256') });
  mkdirSync(join(agent.dir, 'got/folder'));
  expect(await sh(await fetchTo('got/folder'), here)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/folder/),
  });
  expect(filesIn(join(agent.dir, 'got'))).toEqual([...names, 'folder', 'set.part'].sort());

  const act = async (action) => (await agent.call('storage.object', { object_id: second.id, action })).object;
  expect(daysLeft(second)).toBe(DAYS_KEPT);
  expect(secondsBetween(second.expires_at, (await act('renew')).expires_at)).toBeGreaterThan(0);
  expect([await act('pin'), await act('renew')]).toMatchObject([{ expires_at: null }, { expires_at: null }]);
  expect(daysLeft(await act('unpin'))).toBe(DAYS_KEPT);
  const { download_url } = await find({ name: 'set' });
  expect(await act('delete')).toMatchObject({ status: 'deleted' });
  expect((await fetch(download_url)).status).toBe(404);
  expect(await find({ name: 'set' })).toMatchObject({ object: { version: 1 } });
});

test.concurrent('the service copies a file of any name off a machine and onto it, within the workspace', async () => {
  const { agent, sandbox_uid, run, read, file } = await rented();
  const path = HOSTILE_NAMES.join(' ');
  await run(`head -c 3M /dev/urandom >${quote(path)}; ln -s /etc/passwd link; ln -s /tmp away`);
  const content_sha256 = sha256(readFileSync(file(path)));
  const submit = { sandbox_uid, kind: 'model', name: 'weights' };
  const { job } = await agent.call('storage.submit', { ...submit, path: `/workspace/${path}` });
  expect(outcome(await agent.awaitEnd(job))).toEqual(['succeeded', 'finished', 0, 'exit']);
  const { object, download_url } = await agent.call('storage.find', { name: 'weights' });
  expect(object).toMatchObject({ version: 1, content_sha256, size_bytes: 3 * 2 ** 20 });
  expect((await sh(`curl -fsS ${download_url} | sha256sum`)).stdout).toContain(content_sha256);
  const back = await agent.call('storage.fetch', { sandbox_uid, name: 'weights', path: `data/new/${path}` });
  expect(await agent.awaitEnd(back.job)).toMatchObject({ state: 'succeeded' });
  expect(sha256(read(`data/new/${path}`))).toBe(sha256(read(path)));

  for (const path of ['../etc/passwd', 'link', 'away', 'absent']) {
    expect(await agent.refused('storage.submit', { ...submit, path })).toMatchObject({ status: 400 });
  }
  for (const path of ['/tmp/x', 'away/x', 'data']) {
    expect(await agent.refused('storage.fetch', { sandbox_uid, name: 'weights', path })).toMatchObject({ status: 400 });
  }
  expect((await agent.call('storage.find')).objects).toHaveLength(1);
  const wrong = await agent.call('storage.submit', { ...submit, path, sha256: sha256('other') });
  expect(await agent.awaitEnd(wrong.job)).toMatchObject({ state: 'failed', detail: expect.stringContaining('sha256') });
});

test.concurrent('a copy that is cut off goes on, and a release waits for it', async () => {
  const { agent, sandbox_uid, job, find, content_sha256, go, run } = await withHeldCopy();
  await run(KILL_SSHD);
  expect((await find()).object.status).toBe('uploading');
  const asked = await agent.call('sandbox.release', { sandbox_uid });
  expect(asked.checklist).toMatchObject([{ running_jobs: [{ job_id: job.job_id }] }]);
  expect(await agent.follow(asked)).toMatchObject({ status: 'cleanup_pending', released: false });
  expect(await agent.call('sandbox.get', { sandbox_uid, wait_seconds: 2 })).toMatchObject({
    status: 'cleanup_pending',
  });
  go();
  await agent.waitFor(sandbox_uid, 'terminated');
  expect(await agent.awaitEnd(job)).toMatchObject({ state: 'succeeded' });
  expect((await find()).object).toMatchObject({ status: 'available', content_sha256 });
});

test.concurrent('a copy that is cancelled, or whose machine dies, fails its object', async () => {
  const { agent, sandbox_uid, dir, job, find } = await withHeldCopy();
  const cancelled = await agent.awaitEnd(await agent.call('sandbox.job', { job_id: job.job_id, cancel: true }));
  expect([cancelled.state, (await find()).object.status]).toEqual(['cancelled', 'failed']);
  const next = await agent.call('storage.submit', { sandbox_uid, path: 'model', kind: 'model' });
  await killHost(dir);
  expect(await agent.awaitEnd(next.job)).toMatchObject({ state: 'failed' });
  const { object } = await agent.call('storage.find', { object_id: next.object.id });
  expect(object).toMatchObject({ status: 'failed', error: expect.stringContaining('lost') });
});

test.concurrent('a machine that dies gives `unknown` with the log kept, and retry_running leads to a rerun', async () => {
  const agent = await (await world()).agent({ rules: { require_approval: true } });
  const experiment_id = 'e';
  await agent.operator.call('experiment.transition', { experiment_id, transition: 'approve' });
  const { sandbox_uid } = await agent.rent({ experiment_id });
  const job = await agent.call('sandbox.run', { experiment_id, command: `echo epoch 1; ${GATE}` });
  const { job_id } = job;
  await until(async () => (await agent.log(job_id)) !== '');
  await killHost((await world()).machineDir(sandbox_uid));

  const woken = await sh(`curl -sS ${job.wait_url}`);
  expect(woken.stdout.split('\n').at(-2)).toBe(`MERV_RUNS_WAIT done ${job_id} status=unknown exit_code=none`);
  expect(outcome(await agent.awaitEnd(job))).toEqual(['failed', 'unknown', null, 'machine_lost']);
  expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'machine_lost' });
  expect(await agent.log(job_id)).toBe('epoch 1\n');
  const interrupted = { status: 'interrupted', allows_execution: false };
  expect(await agent.call('experiment.get', { experiment_id })).toMatchObject(interrupted);
  const request = { experiment_id, public_key: agent.publicKey, instance_type: 'local' };
  expect(await agent.refused('sandbox.request', request)).toMatchObject({ code: 'execution_not_allowed' });

  const retry = { experiment_id, transition: 'retry_running' };
  for (const evidence of [undefined, ' ', {}]) {
    expect(await agent.refused('experiment.transition', { ...retry, evidence })).toMatchObject({ status: 400 });
  }
  const evidence = { job_id, why: 'It keeps no state.' };
  const retried = await agent.call('experiment.transition', { ...retry, evidence });
  expect(retried).toMatchObject({ status: 'running', sandbox_uids: [sandbox_uid] });
  expect(retried.events.slice(-2)).toMatchObject([{ type: 'interrupted', job_id }, { evidence }]);
  const next = await agent.rent({ experiment_id });
  const rerun = await agent.run(next.sandbox_uid, 'true');
  expect((await agent.call('sandbox.runs', { experiment_id })).runs).toMatchObject([
    { id: rerun.id, state: 'succeeded', sandbox_uid: next.sandbox_uid },
    { id: job_id, status: 'unknown', sandbox_uid },
  ]);
});

describeFolders({ world, rented });
describeNoShell({ world, rented });
describeMcpStory({ world, rented });
