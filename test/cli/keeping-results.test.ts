import { existsSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { HOSTILE_NAMES } from '../support/story';
import { until } from '../support/until';
import { startWorld } from '../support/world';
import { Person } from './person';

let world;

beforeAll(async () => {
  world = await startWorld();
});
afterAll(() => world?.stop());

/** The owner of a new project, whose rescues hold 1 MiB. */
async function newcomer() {
  const agent = await world.agent();
  await agent.operator.call('project.update', { rescue_mib: 1 });
  const connection = { url: world.url, api_key: agent.key, admin_key: world.adminKey, project_id: agent.projectId };
  const machine = async () => (await agent.call('sandbox.list')).sandboxes[0];
  return { agent, machine, person: new Person(world.dir, connection) };
}

const TWO_MIB = 'x'.repeat(2 ** 21);
const write = (path: string, bytes: number) => `head -c ${bytes} /dev/urandom >${path}`;
const listFiles = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name).slice(folder.length + 1))
    .sort();

test.concurrent('after a crash, run rescues what else the job wrote, and nothing that was pushed or pulled', async () => {
  const { person, machine } = await newcomer();
  person.write({ 'data/set': TWO_MIB, weights: TWO_MIB, '.settings': '', code: '', edited: '' });
  const job = `mkdir -p results ckpt __pycache__ .venv .cache; ${write('results/model', 2_000_000)}
    echo step >ckpt/last; echo more >>edited; touch __pycache__/a .venv/pyvenv.cfg .venv/b .cache/c; exit 3`;
  const { code, stderr } = await person.type('run --type local --push . --pull results --', job);
  expect({ code, stderr }).toEqual({ code: 3, stderr: expect.stringContaining('also wrote') });
  expect(stderr).toMatch(/ckpt\/last.*Rescued 2 files/s);
  const ended = await machine();
  expect(ended).toMatchObject({ status: 'terminated', end_reason: 'released' });
  expect(ended.saved_bytes).toBeLessThan(1000);
  expect(existsSync(join(person.dir, 'results/model'))).toBe(true);

  await person.ok(/merv-sandboxes (pull art_.*)/.exec(stderr)[1]);
  expect(listFiles(join(person.dir, 'rescued'))).toEqual(['ckpt/last', 'edited']);
});

test.concurrent('files that a rescue would not hold are named and keep the machine, and a partial rescue downloads', async () => {
  const { person, machine } = await newcomer();
  const job = `mkdir results .runs; touch results/a data/ckpt .runs/1; echo small >notes; ${write('step', 300_000)}; ln -s step latest; ${write('mid', 500_000)}; ${write('big', 2_000_000)}`;
  const { code, stdout, stderr } = await person.type('run --type local --pull results --json --', job);
  expect([code, (await machine()).status]).toEqual([0, 'running']);
  expect(
    JSON.parse(stdout)
      .at_risk.map(({ path }) => path)
      .sort(),
  ).toEqual(['.runs/1', 'big', 'data/ckpt', 'mid']);
  expect(stderr).toMatch(/past the rescue's 1 MiB: big.*ends by itself once idle for 10m/s);

  const released = await person.type('release --yes --rescue');
  expect(released).toMatchObject({ code: 0, stderr: expect.stringMatching(/Rescues: +up to 1 MiB.*is partial/s) });
  const pulled = await person.type('pull notes');
  expect(pulled).toMatchObject({ code: 1, stderr: expect.stringContaining('is partial') });
  expect(person.read('notes')).toBe('small\n');
});

test.concurrent('--pull . says that it left out what the job wrote to data/, and keeps the machine', async () => {
  const { agent, person, machine } = await newcomer();
  const { stderr } = await person.type('run --type local --pull . -- touch .hidden model data/ckpt');
  expect(stderr).toMatch(/in data\/: data\/ckpt \(0 B\)\n +Get them/);
  expect([listFiles(person.dir), (await machine()).status]).toEqual([['.hidden', 'model'], 'running']);
  await agent.operator.call('sandbox.terminate', { all: true });
});

test.concurrent('what was saved during the job comes from storage, and what changed since from the machine', async () => {
  const { agent, person, machine } = await newcomer();
  const job = `mkdir results; ${write('results/model', 3_000_000)}; echo old | tee results/score >results/rotated
    echo written; until [ -e /tmp/go ]; do sleep 0.1; done; echo new >results/score; rm results/rotated`;
  const run = person.start([...'run --type local --pull results --save-every 5s --'.split(' '), job]);
  await run.sees('written');
  await until(async () => expect((await machine()).saved_bytes).toBeGreaterThan(3_000_000));
  await person.ok('ssh -- touch /tmp/go');
  const { code, stderr } = await run.done;
  expect({ code, stderr }).toEqual({
    code: 0,
    stderr: expect.stringMatching(/Downloading art_.*is deleted\. Cost: \S+\n$/s),
  });
  expect([listFiles(person.dir), person.read('results/score')]).toEqual([['results/model', 'results/score'], 'new\n']);
  expect(await person.refused('pull results')).toContain('nothing of it was retained');
  expect((await agent.call('sandbox.list')).sandboxes).toMatchObject([{ rescued_artifact_id: null }]);
  const ended = await agent.call('sandbox.get', { sandbox_uid: (await machine()).sandbox_uid });
  expect(ended).toMatchObject({
    detail: null,
    retain_error: expect.stringMatching(/^No last save was needed.* It holds what had been saved by /),
    hint: `Its retain paths were cleared, so ${ended.retained_artifact_id} is only an earlier save of them.`,
  });
});

test.concurrent('a live machine takes safeguards from run and update, and is refused if it does not fit', async () => {
  const { agent, person, machine } = await newcomer();
  await person.ok('rent local -e x --retain first');
  const { stderr } = await person.type('run -e x --gpu h100 --cpus 1 --retain unfit -- touch ran');
  expect(stderr).toContain('does not fit --gpu. Add --additional');
  expect((await agent.call('sandbox.runs', { experiment_id: 'x' })).runs).toEqual([]);

  await person.ok('run -e x --type local --retain r --auto-extend -- touch r');
  expect(await machine()).toMatchObject({ status: 'running', retain: ['first', 'r'], auto_extend: true });
  expect((await machine()).idle_timeout_seconds).toBeUndefined();
  expect(await person.ok('update --clear retain --retain r --save-every 0 --idle 1h --no-auto-extend')).toContain(
    'retains r (saved only at the end), does not extend itself, and ends once idle for 1h',
  );
  await agent.operator.call('sandbox.terminate', { all: true });
});

test.concurrent('run warns once of an expiry, gives the job its stop grace, and pulls from the machine that has gone', async () => {
  const { person, machine } = await newcomer();
  const job = `mkdir results; trap 'echo last >results/model; sleep 300' TERM; while :; do echo; sleep 1; done`;
  const flags = '--type local --for 60s --no-auto-extend --pull results --stop-grace 6s';
  const { stderr } = await person.type(`run ${flags} --`, job);
  expect(stderr.match(/Warning: the lease expires in .*merv-sandboxes extend sbx_/g)).toHaveLength(1);
  expect([(await machine()).end_reason, person.read('results/model')]).toEqual(['expired', 'last\n']);
});

test.concurrent('storage put sends only what is new, and what it stored can be listed, read, fetched and deleted', async () => {
  const { agent, person } = await newcomer();
  const odd = Object.fromEntries([...HOSTILE_NAMES, 'x'.repeat(255)].map((name) => [`set/odd/${name}`, name]));
  const weights = 'w'.repeat(9_000_000);
  const ignored = { 'set/.gitignore': '*', 'set/.env': 'key', 'set/.git/config': '' };
  person.write({
    ...odd,
    ...ignored,
    'set/weights': weights,
    'set/same': weights,
    'set/run.sh': '',
    'set/bin': '\0\x01',
  });
  symlinkSync('odd', join(person.dir, 'set/link'));
  const put = async (line: string) => JSON.parse(await person.ok(`storage put --json ${line}`));
  const first = await person.type('storage put set --kind model');
  expect(first).toEqual({
    code: 0,
    stdout: 'set@1\n',
    stderr: expect.stringMatching(/Only \.git and \.env\*.*Sent 11 of 13/s),
  });
  person.write({ 'set/new': 'new' });
  expect(await put('set/ --pin')).toMatchObject({ object: { version: 2, pinned: true }, sent: { files: 1, bytes: 3 } });
  expect(await put('set/weights')).toMatchObject({
    object: { folder: false, size_bytes: 9_000_000 },
    sent: { files: 0 },
  });

  await person.ok('storage get set@1 back');
  for (const [path, text] of Object.entries(odd)) expect(person.read(path.replace('set', 'back'))).toBe(text);
  expect(readdirSync(join(person.dir, 'back')).sort().join(' ')).toBe('.gitignore bin link odd run.sh same weights');
  await person.ok('storage get weights back/odd');
  expect(person.read('back/odd/weights') === weights).toBe(true);
  expect(await person.ok('storage ls')).toMatch(/weights@1.*\nset@2 .*pinned.*\nset@1 +model/);
  expect(await person.ok('storage ls set odd')).toContain('odd/é 模型');
  expect([await person.ok('cat set new'), await person.ok('cat set bin')]).toEqual(['new', '\0\x01']);

  const { sandbox_uid } = await agent.rent({ experiment_id: 'e' });
  await person.ok('storage get set data/set -m e');
  const job = await agent.run(sandbox_uid, 'cd data/set; ./run.sh && readlink link; seq 300000 >odd/long', {
    outputs: 'data/set/odd',
  });
  expect(await agent.log(job.job_id)).toBe('odd\n');
  expect((await person.ok('cat data/set/odd/long')).split('\n')).toHaveLength(300_001);
  expect(await put('data/set/odd -m e')).toMatchObject({ object: { name: 'odd', file_count: 9 } });
  expect(await person.ok('artifacts e')).toMatch(new RegExp(`${job.artifact_id} +available +9`));
  expect(await person.ok('experiments')).toMatch(new RegExp(`e +running .*${sandbox_uid}`));

  expect(await person.refused('storage rm set')).toContain('several versions');
  await person.ok('storage rm set@2');
  await person.ok('storage pin set');
  expect((await agent.call('storage.find', { name: 'set' })).object).toMatchObject({ version: 1, pinned: true });
});

test.concurrent('run --pull takes a pattern, counts what it matched as kept, and leaves in storage what --retain names', async () => {
  const { agent, person, machine } = await newcomer();
  const job = `mkdir -p a/b; ${write('a/b/large.pt', 2_000_000)}; touch a/other`;
  expect(await person.type('run --type local --pull **/*.pt --retain **/*.pt --', job)).toMatchObject({ code: 0 });
  expect([listFiles(person.dir), (await machine()).status]).toEqual([['a/b/large.pt'], 'terminated']);
  const retained = await agent.call('artifact.get', { artifact_id: (await machine()).retained_artifact_id });
  expect(retained).toMatchObject({ status: 'available', files: [{ path: 'a/b/large.pt' }] });
});
