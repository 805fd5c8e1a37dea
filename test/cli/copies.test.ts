import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { lstatSync, mkdirSync, readlinkSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { Server } from 'ssh2';
import which from 'which';
import { quote } from '../../machine/shell';
import { sh } from '../support/agent';
import { startWorld } from '../support/world';
import { Person } from './person';

let world;
let agent;
let machine;

beforeAll(async () => {
  world = await startWorld();
  agent = await world.agent();
  machine = await agent.rent();
});
afterAll(() => world?.stop());

/** Someone with an empty folder. The tests share one machine, so each uses names of its own there. */
function newPerson() {
  const connection = { url: world.url, api_key: agent.key, admin_key: world.adminKey, project_id: agent.projectId };
  return new Person(world.dir, connection);
}

async function succeed(running) {
  const { code, stdout, stderr } = await running;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return stdout;
}
const here = (person: Person, line: string) => succeed(sh(line, { cwd: person.dir }));
const there = (line: string) => succeed(agent.ssh(machine, line));

async function runReturnedCommand(person: Person, paths: string[]) {
  const { command, ssh } = await agent.call('sandbox.pull_outputs', { sandbox_uid: machine.sandbox_uid, paths });
  await succeed(sh(agent.fill(command, ssh, '.'), { cwd: person.dir, env: { ...process.env, PATH: person.env.PATH } }));
}

const WAYS_TO_PULL = [
  ['pull', (person: Person, path: string) => person.ok('pull', path)],
  ['the returned command', (person: Person, path: string) => runReturnedCommand(person, [path])],
] as const;

describe.each(WAYS_TO_PULL)('%s', (way, pull) => {
  test('writes through a link to a bigger disk, and sees a new mode and new bytes of the same size and time', async () => {
    const person = newPerson();
    const results = `results of ${way}`;
    await here(person, `mkdir ../disk; ln -s ../disk '${results}'`);
    const write = (text: string) => `cd '${results}'; echo ${text} >config; touch -d 2020-01-01 config`;
    await there(`mkdir '${results}'; ${write('lr=0.1')}; echo 'echo ran' >t.sh`);
    await pull(person, results);
    await there(`${write('lr=0.2')}; chmod +x t.sh`);
    await pull(person, results);
    expect(await here(person, 'cat ../disk/config; ../disk/t.sh')).toBe('lr=0.2\nran\n');
    expect(readlinkSync(join(person.dir, results))).toBe('../disk');
  });

  test('never overwrites an earlier step through a link that the machine has moved', async () => {
    const person = newPerson();
    const steps = `steps of ${way}`;
    const firstStep = `mkdir -p '${steps}/1'; cd '${steps}'; echo one >1/model`;
    await here(person, `${firstStep}; ln -s 1 latest`);
    await there(`${firstStep}; mkdir 2; echo second >2/model; ln -s 2 latest`);
    await pull(person, steps);
    expect(await here(person, `cd '${steps}'; cat 1/model latest/model`)).toBe('one\nsecond\n');
  });

  test('writes through links to bigger disks also when the pulled paths hold links to folders', async () => {
    const person = newPerson();
    const [results, run] = [`linked results of ${way}`, `run of ${way}`];
    const names = ['latest', 'best', `it's "<key_path>" $(x) *`];
    const [latest, best, odd] = names.map(quote);
    await here(
      person,
      `mkdir -p ../big/1 ../bigger; ln -s ../big '${results}'; cd -P ../big; echo one >1/model
       ln -s 1 ${latest}; ln -s "$PWD/1" ${best}; ln -s 1 ${odd}; ln -s ../bigger weights; ln -s 1 mine`,
    );
    await there(
      `mkdir -p '${run}/2'; ln -s '${run}' '${results}'; cd '${run}'; echo second >2/model
       for name in ${latest} ${best} ${odd} weights; do ln -s 2 "$name"; done`,
    );
    await pull(person, results);
    const read = (folder: string) => person.read(`../${folder}/model`);
    expect([...names, '2'].map((name) => read(`big/${name}`))).toEqual(Array(4).fill('second\n'));
    expect(['big/1', 'big/mine', 'bigger'].map(read)).toEqual(['one\n', 'one\n', 'second\n']);
    expect(readlinkSync(join(person.dir, results))).toBe('../big');
  });
});

test('pull writes a file through its link, and refuses a link to a disk that is not there', async () => {
  const person = newPerson();
  await there('mkdir unmounted; echo new | tee unmounted/model >score');
  await here(person, 'echo old >../score; ln -s ../score score; ln -s ../absent unmounted');
  await person.ok('pull score');
  expect([person.read('../score'), readlinkSync(join(person.dir, 'score'))]).toEqual(['new\n', '../score']);
  expect(await person.type('pull unmounted')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('../absent, which does not exist'),
  });
});

test("a job's outputs are unpacked through a link to a bigger disk, and not through a link to an earlier step", async () => {
  const person = newPerson();
  const line = 'mkdir -p out/results/2; cd out/results; echo second >2/model; ln -s 2 latest';
  const { artifact_id } = await agent.run(machine.sandbox_uid, line, { outputs: 'out' });
  await here(person, 'mkdir -p ../disk/1; ln -s ../disk results; echo one >results/1/model; ln -s 1 results/latest');
  await person.ok('pull', artifact_id);
  expect(await here(person, 'ls -A; cd ../disk; cat 1/model 2/model latest/model')).toBe(
    'results\none\nsecond\nsecond\n',
  );
});

test('push sends a new mode, and new bytes of the same size and time', async () => {
  const person = newPerson();
  const write = (text: string) => `echo ${text} >config; touch -d 2020-01-01 config`;
  await here(person, `${write('lr=0.1')}; echo 'cat config' >t.sh`);
  await person.ok('push . --to exact');
  await here(person, `${write('lr=0.2')}; chmod +x t.sh`);
  await person.ok('push . --to exact');
  expect(await there('cd exact; ./t.sh')).toBe('lr=0.2\n');
});

describe('push leaves out what is ignored', () => {
  const GIT = 'git -c user.name=a -c user.email=a@example.com -c protocol.file.allow=always';
  const listFiles = (folder: string) => there(`cd ${folder}; find . -type f ! -name '.git*' | LC_ALL=C sort`);

  test('in a submodule', async () => {
    const person = newPerson();
    person.write({ '../lib/.gitignore': '.env\n', '../lib/code': '' });
    await here(person, `cd ../lib; git init -q; git add .; ${GIT} commit -qm first`);
    await here(person, `git init -q; ${GIT} submodule -q add "$PWD/../lib" lib; touch lib/.env`);
    expect((await person.type('push . --to submodule')).stderr).toContain('without what git ignores (lib/.env)');
    expect(await listFiles('submodule')).toBe('./lib/code\n');
  });

  test.each([
    ['with no repository', 'plain', 'true', 'Pushed'],
    ['in a repository that git cannot read, and says so', 'broken', 'echo "gitdir: /absent" >.git', 'files alone'],
  ])('%s', async (_, folder, prepare, said) => {
    const person = newPerson();
    person.write({
      '.gitignore': '.env\r\n*.log\r\ncache/\r\n',
      'src/.gitignore': '!kept.log\n',
      ...Object.fromEntries(
        ['src/.env', 'src/a.log', 'src/kept.log', 'src/cache/x', 'cache/y'].map((path) => [path, '']),
      ),
    });
    await here(person, prepare);
    expect((await person.type(`push src cache --to ${folder}`)).stderr).toContain(said);
    expect(await listFiles(folder)).toBe('./cache/y\n./src/kept.log\n');
  });

  test('in a named folder that holds nothing else', async () => {
    const person = newPerson();
    person.write({ '.gitignore': '.env\n', 'conf/.env': '' });
    await here(person, 'git init -q');
    await person.ok('push conf --to only');
    expect(await listFiles('only')).toBe('');
  });
});

test("push names a link that would be dead, and keeps the machine's own files and links", async () => {
  const person = newPerson();
  await there('mkdir -p links/artifacts big; cd links; echo a >artifacts/a; echo b >weights; ln -s ../big scratch');
  person.write({ code: 'c\n', 'scratch/d': 'd\n' });
  await here(
    person,
    'ln -s ../elsewhere artifacts; ln -s absent weights; ln -s "$PWD/code" absolute; ln -s code alias',
  );
  const { skipped } = JSON.parse(await person.ok('push . --to links --json'));
  expect(skipped.map(({ path }) => path).sort()).toEqual(['absolute', 'artifacts', 'weights']);
  expect(await there('cd links; cat artifacts/a weights alias ../big/d; readlink alias')).toBe('a\nb\nc\nd\ncode\n');
});

test.each(WAYS_TO_PULL)('a link to the latest step still moves after %s and a push', async (way, pull) => {
  const person = newPerson();
  const trip = `trip of ${way}`;
  const step = (n: number) => `mkdir -p '${trip}/${n}'; cd '${trip}'; echo ${n} >${n}/model; ln -sfn ${n} latest`;
  await there(step(1));
  await pull(person, trip);
  expect(lstatSync(join(person.dir, trip, 'latest')).isSymbolicLink()).toBe(way === 'pull');
  await there(step(2));
  await person.ok('push .');
  expect(await there(`${step(3)}; cat 1/model 2/model latest/model`)).toBe('1\n2\n3\n');
  await pull(person, trip);
  expect(await here(person, `cd '${trip}'; cat 1/model 2/model latest/model`)).toBe('1\n2\n3\n');
});

/** An SSH server on loopback that lets anyone in, and only passes connections on to the machine. */
async function startJumpHost() {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const jump = { passed: 0, port: 0, stop: () => server.close() };
  const server = new Server({ hostKeys: [privateKey.export({ type: 'sec1', format: 'pem' })] }, (client) => {
    client.on('error', () => {}).on('authentication', (attempt) => attempt.accept());
    client.on('tcpip', (accept) => {
      jump.passed++;
      const channel = accept();
      const socket = connect(machine.ssh.port, machine.ssh.host).on('error', () => {});
      channel.pipe(socket).pipe(channel);
      client.on('close', () => socket.destroy());
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  jump.port = server.address().port;
  return jump;
}

test("copies and logins work whatever Host * says, and go through the user's ProxyJump", async () => {
  const person = newPerson();
  const jump = await startJumpHost();
  // ssh finds ~/.ssh/config by the user's account and not by $HOME, so a wrapper on the PATH names this one.
  const bin = join(world.dir, 'bin');
  const config = join(bin, 'config');
  mkdirSync(bin);
  writeFileSync(join(bin, 'ssh'), `#!/bin/sh\nexec ${which.sync('ssh')} -F ${quote(config)} "$@"\n`, { mode: 0o755 });
  writeFileSync(
    config,
    `Host jump
       HostName 127.0.0.1
       Port ${jump.port}
       ProxyJump none
       StrictHostKeyChecking no
       UserKnownHostsFile /dev/null
       LogLevel ERROR
       PermitLocalCommand no
     Host *
       ProxyJump jump
       RemoteCommand tmux attach
       RequestTTY force
       PermitLocalCommand yes
       LocalCommand echo connected
       PubkeyAuthentication no
       PreferredAuthentications password
       PubkeyAcceptedKeyTypes ssh-ed25519
    `,
  );
  person.env.PATH = `${bin}:${person.env.PATH}`;
  try {
    person.write({ jumped: 'bytes\n' });
    await person.ok('push jumped');
    expect(await person.ok('ssh -- cat jumped')).toBe('bytes\n');
    await person.ok('pull jumped --to back');
    await runReturnedCommand(person, ['jumped']);
    expect([person.read('back/jumped'), jump.passed]).toEqual(['bytes\n', 4]);
  } finally {
    jump.stop();
  }
});
