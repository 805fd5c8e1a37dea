import { existsSync, lstatSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import stringWidth from 'string-width';
import { FakeLambda } from '../fakes/lambda_labs';
import { sh } from '../support/agent';
import { until } from '../support/until';
import { startWorld } from '../support/world';
import { Person } from './person';

let world;
const cloud = new FakeLambda();

beforeAll(async () => {
  world = await startWorld({ clouds: [await cloud.start()] });
});
afterAll(async () => {
  await world?.stop();
  await cloud.stop();
});

/** A new project, and its owner as `dev` would have set them up. */
async function newcomer(options = {}, homePrefix = undefined) {
  const agent = await world.agent(options);
  const connection = { url: world.url, api_key: agent.key, admin_key: world.adminKey, project_id: agent.projectId };
  return { agent, person: new Person(world.dir, connection, homePrefix) };
}

const HIDE_CURSOR = '\u001b[?25l';
const SHOW_CURSOR = '\u001b[?25h';
const UNTIL_GO = 'until [ -e go ]; do sleep 0.1; done';

describe('on one machine', () => {
  let agent;
  let person: Person;
  let uid: string;

  beforeEach(async () => {
    ({ agent, person } = await newcomer({ settings: { price_usd_per_hour: 2 } }));
    uid = (await person.ok('rent local --for 90m -e', '实验 one\u001b[2J\u009b with a very long name')).trim();
  });
  afterEach(() => agent.operator.call('sandbox.terminate', { all: true }));

  test('ssh passes words, input and the exit code, with a key and a pinned host of its own', async () => {
    const result = await person.pipe('in\n', 'ssh -- sh -c', 'cat; pwd; echo "$0"; exit 7', "it's $HOME");
    expect(result).toEqual({ code: 7, stdout: "in\n/workspace\nit's $HOME\n", stderr: '' });
    const { ssh } = await agent.call('sandbox.get', { sandbox_uid: uid });
    expect(person.read(`../ssh/${uid}.hosts`).trim()).toBe(ssh.known_hosts);
  });

  test('tables fit the terminal, and no control character of a name reaches it', async () => {
    const { stdout } = await person.start(['ls'], { columns: 64 }).done;
    expect(stdout).toMatch(new RegExp(`${uid} +实验.*… +running +1h \\d+m +\\$2.00`));
    for (const line of stdout.split('\r\n')) expect(stringWidth(line)).toBeLessThanOrEqual(64);

    const [piped, json, spend] = await Promise.all([person.ok('ls'), person.ok('ls --json'), person.ok('spend')]);
    expect(piped).toContain('with a very long name');
    expect(spend).toContain('$2.00 an hour');
    expect(JSON.parse(json).sandboxes).toMatchObject([{ experiment_id: expect.stringContaining('\u009b') }]);
    expect((piped + json + spend).replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
  });

  test('push leaves out what git ignores unless it is named, and pull brings files back', async () => {
    person.write({
      '.gitignore': '*.env\n!public.env\ncache/\n',
      'private.env': 'no',
      'public.env': 'yes',
      'cache/big': 'big',
      'src/a b.sh': 'echo hi',
    });
    await sh('git init -q', { cwd: person.dir });
    expect((await person.type('push .')).stderr).toContain('without what git ignores (cache, private.env)');
    await person.ok('push cache src/ --to', "it's here");
    expect(await person.ok('ssh --', 'find . -type f | LC_ALL=C sort; "src/a b.sh"')).toBe(
      "./.gitignore\n./it's here/cache/big\n./it's here/src/a b.sh\n./public.env\n./src/a b.sh\nhi\n",
    );
    const pulled = await person.type('pull --to back absent', "it's here/cache");
    expect(pulled).toMatchObject({ code: 1, stderr: expect.stringContaining('Not found: absent') });
    expect(person.read("back/it's here/cache/big")).toBe('big');
  });

  test("run streams both outputs whole and exits with the job's code", async () => {
    const line = 'mkdir out; echo "$A" > out/a; seq 200000; echo né >&2; exit 3';
    const { code, stdout, stderr } = await person.type('run --name count --outputs out --env A=b=c --', line);
    expect(code).toBe(3);
    expect(stdout === Array.from({ length: 200_000 }, (_, i) => `${i + 1}\n`).join('')).toBe(true);
    const [, job_id] = /^né\n(job_\w+) failed with exit code 3/.exec(stderr);

    const [tail, table] = await Promise.all([
      person.ok('logs count --tail 7'),
      person.ok('jobs'),
      person.ok('pull', job_id),
    ]);
    expect(tail).toBe('200000\n');
    expect(table).toMatch(new RegExp(`${job_id} +failed +3 .* count`));
    expect(person.read('a')).toBe('b=c\n');
  });

  test('run outlasts a gateway restart, and repeats and skips nothing', async () => {
    const run = person.start(['run', `echo before; ${UNTIL_GO}; rm go; echo after`]);
    await run.sees('before');
    await world.kill('gateway');
    await run.sees('Trying again');
    await world.start('gateway');
    await person.ok('ssh -- touch go');
    expect(await run.done).toMatchObject({ code: 0, stdout: 'before\nafter\n' });
  });

  test('Ctrl-C says what goes on, and cancel stops it', async () => {
    const run = person.start(['run', 'echo begun; sleep 300']);
    await run.sees('begun');
    run.child.kill('SIGINT');
    const { code, stderr } = await run.done;
    const [, job_id] = /merv-sandboxes logs -f (\w+)/.exec(stderr);
    expect([code, (await agent.call('sandbox.job', { job_id })).state]).toEqual([130, 'running']);

    const following = person.type('logs -f', job_id.slice(-6));
    expect(JSON.parse(await person.ok('cancel --json'))).toMatchObject({ job_id, state: 'cancelled' });
    expect(await following).toMatchObject({ stdout: 'begun\n', stderr: expect.stringContaining('was cancelled') });
    expect((await person.type('wait')).code).toBe(143);
  });

  test('wait tells of a failure among overlapping jobs, however late it is asked', async () => {
    await person.ok('run -d --', 'until [ -e second ]; do sleep 0.1; done; exit 7');
    await person.ok('run -d -- touch second');
    for (const _ of [1, 2]) expect(await person.type('wait')).toMatchObject({ code: 7 });
    expect(await person.refused('run --cwd ~/code -- true')).toContain('~ is not expanded');
  });

  test('a machine must be named once two are live', async () => {
    const other = JSON.parse(await person.ok('rent local -e other --json'));
    expect(await person.refused('extend 1h')).toContain(`Name one: ${other.sandbox_uid} (other), ${uid}`);
    expect(await person.refused('release -y othr')).toContain('No machine or experiment is called "othr"');
    expect(JSON.parse(await person.ok(`extend ${uid.slice(-6)} 1h30m --json`))).toMatchObject({ time_limit: 10_800 });
    await person.ok('release other --yes');
    expect(await agent.call('sandbox.get', { experiment_id: 'other' })).toMatchObject({ status: 'terminated' });
    expect(await person.refused('pull -m other')).toContain('nothing of it was retained');
  });

  test('release shows the checklist and asks, and a job that it cuts short does not exit 0', async () => {
    const run = person.start(['run', '--name', 'training', 'mkdir src; echo begun; sleep 300']);
    await run.sees('begun');
    const unasked = await person.type('release');
    expect(unasked).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/Stops: +training.*Destroys:.*src.*--yes/s),
    });

    const answer = async (keys: string) => {
      const release = person.start(['release'], { columns: 80 });
      await release.sees('Release it?');
      release.child.stdin.write(keys);
      const { code, stdout } = await release.done;
      expect(stdout).not.toContain('Warning');
      return [code, (await agent.call('sandbox.get', { sandbox_uid: uid })).status, stripVTControlCharacters(stdout)];
    };
    expect(await answer('\r')).toEqual([1, 'running', expect.stringContaining('Nothing was released')]);
    expect(await answer('y\r')).toEqual([0, 'terminated', expect.stringContaining('is deleted')]);
    expect(await run.done).toMatchObject({ code: 125, stderr: expect.stringContaining('was lost: its lease ended') });
  });
});

describe('ssh-config', () => {
  const OWN_CONFIG =
    'Host backup\n  HostName 127.0.0.1\nHost *\n  User nobody\n  RemoteCommand tmux\n  ControlPath /tmp/%h\n';

  /** ssh finds its own file by the account and not by HOME, so it is named. Like an editor's, it has no other variable. */
  const plain = (person: Person, line: string) =>
    sh(`env -i PATH="$PATH" ${line.replace(/\b(ssh|scp)\b/, '$1 -F ../.ssh/config')}`, { cwd: person.dir });

  test('ssh, scp and rsync reach a machine by name, each time with a fresh certificate, and none once it has ended', async () => {
    const { agent, person } = await newcomer({}, 'Application Support ');
    person.write({ '../dotfiles/ssh': OWN_CONFIG, '../.ssh/known_hosts': `nas ${agent.publicKey}`, 'a.txt': 'sent' });
    symlinkSync('../dotfiles/ssh', join(person.dir, '../.ssh/config'));
    const line = await person.ok('ssh-config');
    expect([line, person.read('../.ssh/config')]).toEqual([expect.stringMatching(/^Include ".*"\n$/), OWN_CONFIG]);
    await person.ok('ssh-config --install');

    const sandbox_uid = (await person.ok('rent local -e tuning')).trim();
    expect(await plain(person, 'scp a.txt tuning:')).toMatchObject({ code: 0 });
    const certificate = person.read(`../ssh/${sandbox_uid}.cert`);
    expect(await plain(person, `echo in | ssh ${sandbox_uid} 'cat - a.txt'`)).toMatchObject({
      code: 0,
      stdout: 'in\nsent',
    });
    expect(person.read(`../ssh/${sandbox_uid}.cert`)).not.toBe(certificate);
    expect(await plain(person, "rsync -e 'ssh' tuning.merv:a.txt back.txt")).toMatchObject({ code: 0 });
    expect(person.read('back.txt')).toBe('sent');
    const { stdout: settings } = await plain(person, 'ssh -G tuning');
    expect(settings).toMatch(/^stricthostkeychecking true$/m);
    expect(settings).toMatch(new RegExp(`^userknownhostsfile .*/${sandbox_uid}.hosts$`, 'm'));

    // An agent's experiments cannot take the names of the user's own hosts.
    const taken = ['backup', 'nas', 'example.invalid', 'localhost'];
    for (const experiment_id of [...taken, 'second'])
      await agent.call('sandbox.attach', { sandbox_uid, experiment_id });
    await person.ok('ssh-config --install');
    expect(person.read('../ssh/config')).toMatch(/^Host tuning second$/m);
    expect((await plain(person, 'ssh -G backup')).stdout).toMatch(/^user nobody$/m);
    expect(person.read('../.ssh/config')).toBe(`${line}\n${OWN_CONFIG}`);
    expect(lstatSync(join(person.dir, '../.ssh/config')).isSymbolicLink()).toBe(true);

    await plain(person, `ssh -G "x'>planted'.merv"`);
    expect(existsSync(join(person.dir, 'planted.merv'))).toBe(false);

    await agent.release(sandbox_uid);
    const ended = await plain(person, 'ssh -G tuning');
    expect(ended).toMatchObject({
      stdout: expect.stringMatching(/^proxycommand false$/m),
      stderr: expect.stringContaining('has ended'),
    });
  });

  test('a data folder whose path ssh would misread is refused', async () => {
    const { person } = await newcomer();
    expect(await person.refused('ssh-config --install')).toContain('Set MERV_DATA_DIR');
    expect(existsSync(join(person.dir, '../.ssh'))).toBe(false);
  });
});

test('on a terminal, renting shows a spinner and then clears it, and no library prints a warning', async () => {
  const { agent, person } = await newcomer();
  const { code, stdout } = await person.start(['rent', 'local'], { columns: 80 }).done;
  await agent.operator.call('sandbox.terminate', { all: true });
  expect(code).toBe(0);
  expect(stripVTControlCharacters(stdout)).toMatch(/[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏] Starting sbx_\w+ \(.*is running: local/s);
  expect(stdout.lastIndexOf(SHOW_CURSOR)).toBeGreaterThan(stdout.lastIndexOf(HIDE_CURSOR));
  expect(stdout).not.toContain('Warning');
});

describe('on a cloud', () => {
  const ONE_LINER = 'run --gpu a10 --max-price 3 --push . --pull results';
  const newestMachine = async (agent) => (await agent.call('sandbox.list')).sandboxes[0];

  // Whichever tests ran, they must leave nothing on the cloud.
  afterAll(() => until(() => expect(cloud.holdings()).toEqual([])));

  test.concurrent('options lists offers, doctor passes, and what cannot work rents nothing', async () => {
    const { agent, person } = await newcomer({ cloud });
    const offers = await person.ok('options --gpus 1 --max-price $3');
    expect(offers).toMatch(/gpu_1x_a10 +lambda_labs +1x A10 +\$0.75 +yes/);
    expect(offers).not.toContain('h100');
    expect(await person.ok('doctor')).toMatch(/^ok +clouds +\d+ offers/m);
    expect(await person.refused('run --gpu a10 --secret NOPE -- true')).toContain('merv-sandboxes secret set NAME');
    expect(await person.type('run --gpu h100 --max-price 3 -- true')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^merv-sandboxes: .*23\.92/m),
    });
    expect(await newestMachine(agent)).toBeUndefined();
  });

  test.concurrent('one line rents, copies, runs with a secret, streams, retrieves and releases', async () => {
    const { agent, person } = await newcomer({ cloud });
    const setting = person.start(['secret', 'set', 'TYPED'], { columns: 80 });
    await setting.sees('Value of TYPED');
    setting.child.stdin.write('MARKER-typed\r');
    expect(await setting.done).toMatchObject({ code: 0, stdout: expect.not.stringMatching(/MARKER|Warning/) });
    await person.pipe('MARKER-piped\r\n', 'secret set PIPED');
    const mistyped = await person.refused(`${ONE_LINER} --secret TYPED --secret pipe -- true`);
    expect(mistyped).toContain('Did you mean PIPED?');
    expect(await newestMachine(agent)).toBeUndefined();

    person.write({ 'train.sh': 'mkdir results; echo "$1 $TYPED $PIPED." | tee results/model' });
    const stdout = await person.ok(`${ONE_LINER} --secret TYPED --secret PIPED -- sh train.sh`, 'two words');
    expect(stdout).toMatch(/^two words \S+ \S+\.\n$/);
    expect(stdout).not.toContain('MARKER');
    expect(person.read('results/model')).toBe('two words MARKER-typed MARKER-piped.\n');
    expect(await newestMachine(agent)).toMatchObject({ status: 'terminated', end_reason: 'released', gpu: 'A10' });

    await person.ok('secret delete TYPED');
    expect(await person.ok('secret list')).toBe('PIPED\n');
  });

  test.concurrent('if run is killed in mid-job, the job goes on, its results are kept and the machine ends', async () => {
    const { agent, person } = await newcomer({ cloud });
    person.write({
      'train.sh': `echo begun; ${UNTIL_GO}; mkdir results; echo trained | tee 'results/é\\b' > results/model`,
    });
    const run = person.start(`${ONE_LINER} --idle 20s -- sh train.sh`.split(' '));
    await run.sees('begun\n');
    run.child.kill('SIGKILL');
    await run.done;
    await person.ok('ssh -- touch go');

    await person.ok('wait --ended');
    expect(await newestMachine(agent)).toMatchObject({ status: 'terminated', end_reason: 'idle' });
    expect(existsSync(join(person.dir, 'results'))).toBe(false);
    await Promise.all([person.ok('wait'), person.ok('pull results')]);
    expect(person.read('results/model')).toBe('trained\n');
    await person.ok('pull --to one', 'results/é\\b');
    expect(readdirSync(join(person.dir, 'one/results'))).toEqual(['é\\b']);
    expect(readdirSync(person.dir).sort()).toEqual(['one', 'results', 'train.sh']);
  });

  test.concurrent.each([
    ['--pull results', 'None of'],
    ['--retain results', 'None of'],
    ['--outputs results', 'The outputs were not kept'],
    ['--pull result --pull linked', 'Skipped linked'],
    ['--outputs .', 'Skipped linked'],
  ])('a machine is not released while it has the only copy of a result: %s', async (flags, cause) => {
    const { agent, person } = await newcomer({ cloud });
    const { code, stderr } = await person.type(
      `run --gpu a10 ${flags} --`,
      'mkdir result; echo trained | tee result/model >~/model; ln -s ~/model linked',
    );
    expect([code, (await newestMachine(agent)).status]).toEqual([1, 'running']);
    expect(stderr).toContain(cause);
    expect(stderr).toContain('ends by itself once idle for 10m');
    await person.ok('release -y --no-wait');
    await agent.waitFor((await newestMachine(agent)).sandbox_uid, 'terminated');
  });
});
