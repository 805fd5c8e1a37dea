import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { local } from '../../providers/local';
import { bootHost, hostPid, hostState, killHost, rebootHost, removeHost } from '../../providers/local/host';
import { findIp, resolverLines } from '../../providers/local/network';

const run = promisify(execFile);
const root = mkdtempSync(join(tmpdir(), 'merv-local-'));
const key = join(root, 'key');
const dirs = [];
let publicKey;

const options = [
  ...['-F', '/dev/null', '-i', key, '-o', 'IdentitiesOnly=yes', '-o', 'IdentityAgent=none', '-o', 'BatchMode=yes'],
  ...['-o', 'StrictHostKeyChecking=no', '-o', 'UserKnownHostsFile=/dev/null', '-o', 'LogLevel=ERROR'],
];

beforeAll(async () => {
  await run('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', key]);
  publicKey = readFileSync(`${key}.pub`, 'utf8').trim();
});
afterEach(() => Promise.all(dirs.map(removeHost)));
afterAll(() => rmSync(root, { recursive: true }));

function order(more = {}) {
  const dir = join(root, `host ${dirs.length}`);
  dirs.push(dir);
  return { dir, host: '127.0.0.1', port: 0, user: 'merv', authorizedKeys: [publicKey], hasOwnNetwork: true, ...more };
}

async function boot(more = {}) {
  const wanted = order(more);
  await bootHost(wanted);
  return wanted.dir;
}

async function ssh(dir, command, ...flags) {
  const { host, port, user } = await hostState(dir);
  return (await run('ssh', [...options, ...flags, '-p', port, `${user}@${host}`, command])).stdout.trim();
}

async function until(check) {
  const deadline = Date.now() + 30_000;
  while (!(await Promise.resolve(check()).catch(() => false))) {
    if (Date.now() > deadline) throw new Error(`Never true: ${check}`);
    await sleep(10);
  }
}

/** The host's processes whose command line has `text`. */
function processesWith(text) {
  return readdirSync('/proc').filter((pid) => {
    try {
      return /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(text);
    } catch {
      return false;
    }
  });
}

/** The pasta processes that forward the machine's port. */
const pastasOf = async (dir) => processesWith(`--tcp-ports\x00127.0.0.1/${(await hostState(dir)).port}\0`);

test.each(['merv', 'root'])('%s logs in without privileges, and sees nothing of the service', async (user) => {
  process.env.MERV_TEST_SECRET = 'MARKER-secret';
  const dir = await boot({ user });
  expect(await ssh(dir, 'id -un; echo $SHELL; touch ~/a /workspace/a /tmp/a /etc/ssh/a /run/a /dev/shm/a')).toBe(
    `${user}\n/bin/bash`,
  );
  expect(await ssh(dir, 'id -u')).not.toBe('0');
  expect(await ssh(dir, 'cat /proc/self/status')).toMatch(/CapEff:\s0+\n.*NoNewPrivs:\s1/s);
  expect(await ssh(dir, 'grep -E "^SigIgn" /proc/self/status')).toMatch(/0000$/);
  expect(await ssh(dir, 'env; cat /proc/*/environ; true')).not.toContain('MARKER-secret');
  const hidden = [root, __filename, '/etc/shadow', ...(user === 'root' ? [] : [homedir()])];
  expect(await ssh(dir, `ls -d ${hidden.map((path) => `'${path}'`).join(' ')}; true`)).toBe('');
  await expect(ssh(dir, 'touch /usr/a')).rejects.toThrow('Read-only');
});

test('rsync, scp and a terminal work', async () => {
  const dir = await boot();
  const { port } = await hostState(dir);
  await run('rsync', ['-e', `ssh ${options.join(' ')} -p ${port}`, `${key}.pub`, 'merv@127.0.0.1:/workspace/f']);
  await run('scp', [...options, '-P', port, 'merv@127.0.0.1:/workspace/f', join(root, 'back')]);
  expect(readFileSync(join(root, 'back'), 'utf8').trim()).toBe(publicKey);
  expect(await ssh(dir, 'tty', '-tt')).toMatch(/^\/dev\/pts\//);
});

test('the script runs once and leaves no trace, and a reboot keeps files and address', async () => {
  const dir = await boot({ script: '#!/bin/sh\n# MARKER-script\necho ran >>/workspace/runs\n' });
  await expect(run('grep', ['-r', 'MARKER-script', dir])).rejects.toMatchObject({ code: 1 });
  expect(await ssh(dir, 'ls /run')).toBe('booted\nsshd.pid');
  await ssh(dir, `setsid -f sleep 9${process.pid}.1 >/dev/null 2>&1`);
  const before = await hostState(dir);

  const states = new Set();
  // A whole reboot can pass between two looks.
  while (states.size === 0) {
    let done = false;
    const reboot = rebootHost(dir).finally(() => {
      done = true;
    });
    while (!done) states.add((await sleep(1).then(() => hostState(dir))).state);
    await reboot;
    states.delete('up');
  }

  expect([...states]).toEqual(['starting']);
  expect(await hostState(dir)).toEqual(before);
  expect(await ssh(dir, 'cat /workspace/runs')).toBe('ran');
  expect(processesWith(`9${process.pid}.1`)).toEqual([]);
});

test('sshd takes a new host key on SIGHUP, and comes back when killed, while jobs go on', async () => {
  const dir = await boot();
  const { port } = await hostState(dir);
  const scan = async () => (await run('ssh-keyscan', ['-t', 'ed25519,ecdsa', '-p', port, '127.0.0.1'])).stdout;
  expect(await scan()).toContain('ecdsa-sha2');
  const made = await ssh(
    dir,
    `setsid -f flock /tmp/job sleep 999 >/dev/null 2>&1; cd /etc/ssh; ssh-keygen -q -t ed25519 -N '' -f new
     mv new ssh_host_ed25519_key; mv new.pub ssh_host_ed25519_key.pub
     cut -d ' ' -f 2 ssh_host_ed25519_key.pub; kill -HUP $(cat /run/sshd.pid)`,
  );
  await until(async () => (await scan()).includes(made));
  const old = await ssh(dir, 'pid=$(cat /run/sshd.pid); echo $pid; kill -9 $pid');
  await until(async () => (await ssh(dir, 'cat /run/sshd.pid')) !== old);
  expect(await ssh(dir, 'flock -n /tmp/job true || echo running')).toBe('running');
});

test('a machine whose processes are all killed is dead', async () => {
  const dir = await boot();
  await expect(ssh(dir, 'kill -9 -1')).rejects.toThrow();
  await until(async () => (await hostState(dir)).state === 'dead');
});

test('killing keeps the files, and removing deletes even locked folders', async () => {
  const dir = await boot();
  await ssh(dir, 'cd /workspace; mkdir -p a/b; touch a/b/c; chmod 500 a/b; chmod 0 a');
  await Promise.all([killHost(dir), killHost(dir)]);
  expect(processesWith(dir)).toEqual([]);
  expect(await hostState(dir)).toEqual({ state: 'dead' });
  await removeHost(dir);
  await killHost(dir);
  expect([existsSync(dir), await hostState(dir)]).toEqual([false, { state: 'absent' }]);
});

test('a process that took over the pid of a dead machine is left alone', async () => {
  const dir = await boot();
  const pid = hostPid(dir);
  await killHost(dir);
  const other = spawn('sleep', ['999']);
  const record = join(dir, 'record');
  writeFileSync(record, readFileSync(record, 'utf8').replace(`"child-pid": ${pid}`, `"child-pid": ${other.pid}`));
  await killHost(dir);
  other.kill('SIGTERM');
  expect(await once(other, 'exit')).toEqual([null, 'SIGTERM']);
});

test('boots at the same time make one machine', async () => {
  const wanted = order({ script: 'echo ran >>/workspace/runs' });
  await Promise.all([1, 2, 3, 4].map(() => bootHost(wanted)));
  const firstProcesses = processesWith(wanted.dir).filter(
    (pid) => readFileSync(`/proc/${pid}/comm`, 'utf8') === 'bwrap\n',
  );
  expect(firstProcesses).toEqual([String(hostPid(wanted.dir))]);
  expect(await pastasOf(wanted.dir)).toHaveLength(1);
  expect(await ssh(wanted.dir, 'cat /workspace/runs')).toBe('ran');
});

const CALLER = `
  const { transformFileSync } = require('@swc/core');
  require.extensions['.ts'] = (module, path) =>
    module._compile(transformFileSync(path, { module: { type: 'commonjs' }, jsc: { target: 'es2022' } }).code, path);
  const { bootHost } = require('./providers/local/host');
  require('./providers/local/programs').machinePrograms().then(() => {
    console.log('booting');
    bootHost(JSON.parse(process.env.WANTED));
  });`;

test.each([0, 5, 10, 15, 20, 30, 50])('a caller killed %d ms into a boot leaves one machine at most', async (ms) => {
  const wanted = order({ script: 'echo ran >>/workspace/runs' });
  const env = { ...process.env, WANTED: JSON.stringify(wanted) };
  const caller = spawn(process.execPath, ['-e', CALLER], { cwd: join(__dirname, '../..'), env });
  const exited = once(caller, 'exit');
  await once(caller.stdout, 'data');
  await sleep(ms);
  caller.kill('SIGKILL');
  await exited;

  await bootHost(wanted);
  expect(await ssh(wanted.dir, 'cat /workspace/runs')).toBe('ran');
  await killHost(wanted.dir);
  await until(() => processesWith(wanted.dir).length === 0);
});

test('a boot whose script hangs can be killed', async () => {
  const wanted = order({ script: 'sleep 999' });
  const booting = bootHost(wanted).catch((error) => error.message);
  await until(() => hostPid(wanted.dir));
  expect(await hostState(wanted.dir)).toMatchObject({ state: 'starting' });
  await killHost(wanted.dir);
  expect(await booting).toMatch('did not start');
});

test.each([true, false])('a taken port is named (own network: %s)', async (hasOwnNetwork) => {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await expect(boot({ port, hasOwnNetwork }).finally(() => server.close())).rejects.toThrow(
    new RegExp(`[Bb]ind .*${port}`),
  );
});

test.each([
  [true, /^tried\n$/],
  [false, /^127.0.0.1\n.*tried\n$/s],
])(
  'a machine boots on a computer with no network, and only one that shares it reaches its ports (own network: %s)',
  async (hasOwnNetwork, reached) => {
    const env = { ...process.env, INPUT: JSON.stringify({ wanted: order({ hasOwnNetwork }), sshOptions: options }) };
    const script = [
      process.execPath,
      '--require',
      join(__dirname, '../support/typescript.js'),
      join(__dirname, 'local-offline.ts'),
    ];
    expect((await run('bwrap', ['--dev-bind', '/', '/', '--unshare-net', ...script], { env })).stdout).toMatch(reached);
  },
);

test('a user who is not root is found able to give machines their network', async () => {
  const asPlainUser = ['--user', '--map-user=1000', '--map-group=1000', process.execPath];
  const probe = "require('./dist/providers/local/network').tryOwnNetwork().then(() => console.log(process.getuid()))";
  const where = { cwd: join(__dirname, '../..'), env: process.env };
  expect((await run('unshare', [...asPlainUser, '--eval', probe], where)).stdout).toBe('1000\n');
});

/** Only reads the machine's routing tables. No test may send anything to a metadata service's address. */
async function expectMetadataClosed(dir) {
  const listRoutes = async (...args) => {
    const { stdout } = await run('nsenter', [`--net=/proc/${hostPid(dir)}/ns/net`, findIp(), '-json', ...args]);
    return JSON.parse(stdout).map(({ type = 'out', dst, dev }) => `${type} ${dst} ${dev}`);
  };
  expect(await listRoutes('route')).toEqual([
    'out default eth0',
    'local 169.254.0.0/16 eth0',
    'out 169.254.2.0/29 eth0',
  ]);
  if (existsSync('/proc/net/ipv6_route'))
    expect(await listRoutes('-6', 'route')).toContain('prohibit fd00:ec2::/32 lo');
}

test('the network comes back when pasta is killed, with no route to a metadata service, and goes with the machine', async () => {
  const dir = await boot();
  await expectMetadataClosed(dir);
  const [first] = await pastasOf(dir);
  process.kill(Number(first), 'SIGKILL');
  await until(async () => /^eth0\t00000000/m.test(await ssh(dir, 'cat /proc/net/route')));
  const [second] = await pastasOf(dir);
  expect(second).not.toBe(first);
  await expectMetadataClosed(dir);
  await removeHost(dir);
  expect([processesWith('pasta').includes(second), processesWith(dir)]).toEqual([false, []]);
});

test("a name server on this computer's loopback or at a link-local address is reached through pasta, and any other directly", () => {
  expect(
    resolverLines('nameserver 127.0.0.53\nnameserver 169.254.20.10\nnameserver 192.0.2.1\nsearch lab.example'),
  ).toEqual(['nameserver 169.254.2.3', 'nameserver 169.254.2.3', 'nameserver 192.0.2.1', 'search lab.example']);
});

test('where pasta fails, the provider says why and offers nothing, unless the operator lets it share the network', async () => {
  const bin = mkdtempSync(join(root, 'bin-'));
  writeFileSync(join(bin, 'pasta'), '#!/bin/sh\necho No tap for you >&2\nexit 1\n', { mode: 0o755 });
  const { PATH } = process.env;
  process.env.PATH = `${bin}:${PATH}`;
  try {
    // A module of its own, because a computer that has worked once is not tried again.
    await jest.isolateModulesAsync(async () => {
      const fresh = require('../../providers/local').local;
      const config = { credentials: {}, settings: local.settings.parse({}), paceScale: 1, dataDir: root };
      const provider = fresh.connect(config);
      for (const call of [provider.verify, provider.offers, () => provider.create({ ref: { name: 'merv-off' } })]) {
        await expect(call()).rejects.toThrow(/machines are off.*No tap for you.*MERV_LOCAL_NETWORK=host/);
      }
      expect(await fresh.connect({ ...config, sharesHostNetwork: true }).offers()).toHaveLength(1);
    });
  } finally {
    process.env.PATH = PATH;
  }
});

test('the provider makes, finds, lists and destroys a machine', async () => {
  const provider = local.connect({ credentials: {}, settings: local.settings.parse({}), paceScale: 1, dataDir: root });
  const ref = { name: 'merv-test-one', region: 'local', publicKey, id: null };
  const dir = join(root, 'machines', ref.name);
  dirs.push(dir);
  const [offer] = await provider.offers();
  expect(offer).toMatchObject({ instance_type: 'local', gpu_count: 0, price_usd_per_hour: 0 });
  expect(await provider.inspect(ref)).toEqual({ state: 'gone' });

  const bootScript = (user) => `#!/bin/sh\necho '${publicKey}' >>~${user}/.ssh/authorized_keys\n`;
  const create = () => provider.create({ ref, offer, bootScript, orderedAt: 0, lifeEndsAt: null });
  await create();
  const up = await provider.inspect(ref);
  expect(up).toMatchObject({ state: 'up', id: await create(), ssh: { host: '127.0.0.1', user: 'merv' } });
  expect(await provider.inspect(ref)).toEqual(up);
  expect(await ssh(dir, 'echo in')).toBe('in');
  expect(await provider.list('merv-test-')).toMatchObject([{ name: ref.name }]);
  expect(await provider.list('merv-other-')).toEqual([]);

  await killHost(dir);
  expect(await provider.inspect(ref)).toMatchObject({ state: 'ended' });
  await provider.destroy(ref);
  expect(await provider.inspect(ref)).toEqual({ state: 'gone' });
  expect(await provider.list('merv-')).toEqual([]);
});
