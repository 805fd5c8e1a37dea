import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { bootstrap } from '../../../machine/runner/bootstrap';
import { Runner } from '../../../machine/runner/runner';
import { quote } from '../../../machine/shell';
import { sshCommand } from '../../../machine/ssh/command-lines';
import { Connection, HostKeyChanged, runCommand, Unreachable } from '../../../machine/ssh/connection';
import { Machine } from '../../../machine/ssh/pool';
import { normalizePublicKey } from '../../../machine/ssh/public-key';
import { keys, type Rented, shell, until, useMachines } from '../machines';

const { rent, boot, pool, callerKey } = useMachines();
let box: Rented;

beforeAll(async () => {
  box = await rent();
});

const loginOf = ({ uid, endpoint }, hostKeys: string[] | null) => ({
  ...endpoint,
  privateKey: keys.service(uid).privateKey(),
  hostKeys,
});

describe('bad hosts', () => {
  test.concurrent.each<[string, (socket: Socket) => void]>([
    ['stays silent', () => {}],
    ['resets at once', (socket) => socket.resetAndDestroy()],
    [
      'resets mid-handshake',
      (socket) => socket.once('data', () => socket.write('SSH-2.0-x\r\n', () => socket.resetAndDestroy())),
    ],
    ['hangs up', (socket) => socket.end()],
    ['talks nonsense', (socket) => socket.write(`SSH-2.0-x\r\n${'\xff'.repeat(5000)}`)],
  ])('one that %s gives 100 ordinary errors and leaves no socket open', async (_, behave) => {
    const open = new Set<Socket>();
    const server = createServer((socket) => {
      open.add(socket.on('error', () => {}).on('close', () => open.delete(socket)));
      behave(socket.resume());
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const access = { ...box.access, port: (server.address() as AddressInfo).port };
    const key = keys.service(box.uid).privateKey();
    const errors = await Promise.all(
      Array.from({ length: 100 }, () => new Runner(new Machine(access, key)).ping().catch((error) => error)),
    );
    expect(errors.map((error) => error.name)).toEqual(Array(100).fill('Unreachable'));
    await until(() => open.size === 0);
    await once(server.close(), 'close');
  });

  test.concurrent('50 calls at once, beside two watches, share one connection to a default sshd', async () => {
    const stop = new AbortController();
    await Promise.all([1, 2].map(() => box.runner.watch(stop.signal).next()));
    const jobs = await Promise.all(Array.from({ length: 50 }, (_, i) => box.job(`echo ${i} $SSH_CLIENT`)));
    stop.abort();
    expect(jobs.map(({ stdout }) => Number.parseInt(stdout, 10))).toEqual([...jobs.keys()]);
    expect(new Set(jobs.map(({ stdout }) => stdout.split(' ')[2])).size).toBe(1);
  });

  test.concurrent('a command that hangs or floods is cut off, and the connection goes on', async () => {
    const connection = await Connection.open(loginOf(box, [box.access.hostKey]));
    await expect(runCommand(connection, 'sleep 600', { timeoutMs: 50 })).rejects.toBeInstanceOf(Unreachable);
    await expect(runCommand(connection, 'yes', { maxBytes: 1000 })).rejects.toThrow('more than was asked for');
    await expect(runCommand(connection, 'kill -KILL $$')).rejects.toBeInstanceOf(Unreachable);
    expect(String((await runCommand(connection, 'echo fine')).stdout)).toBe('fine\n');
    expect(connection.idle).toBe(true);
    connection.close();
    await expect(runCommand(connection, 'true')).rejects.toBeInstanceOf(Unreachable);
  });
});

describe('host keys', () => {
  test.concurrent('a host with several key types is reached by whichever is pinned', async () => {
    const ecdsa = normalizePublicKey((await box.job('cat /etc/ssh/ssh_host_ecdsa_key.pub')).stdout);
    const connection = await Connection.open(loginOf(box, [ecdsa]));
    connection.close();
    expect(connection.hostKey).toBe(ecdsa);
  });

  test.concurrent('a changed key is a named error, and the key from user data is void', async () => {
    for (const hostKey of [keys.bootHost(box.uid).publicKey, (await callerKey('-t rsa -b 2048')).publicKey]) {
      const runner = new Runner(pool.machine(box.uid, { ...box.access, hostKey }));
      await expect(runner.ping()).rejects.toBeInstanceOf(HostKeyChanged);
    }
  });

  test.concurrent("a machine that booted with another lease's key is sent nothing", async () => {
    const save = jest.fn();
    const plan = { uid: 'sbx_other', endpoint: box.endpoint, ranBootScript: true, pinned: undefined, save };
    await expect(bootstrap(keys, plan)).rejects.toBeInstanceOf(HostKeyChanged);
    expect(save).not.toHaveBeenCalled();
  });

  test.concurrent.each([true, false])(
    'bootstrap can be cut short and repeated (user data: %s)',
    async (ranBootScript) => {
      const booted = await boot({ ranBootScript });
      const saved = [];
      const save = async (access) => {
        if (saved.push(access) === 1) throw new Error('The worker died.');
      };
      const attempt = () => bootstrap(keys, { ...booted, pinned: saved.at(-1)?.hostKey, save });
      await expect(attempt()).rejects.toThrow('The worker died.');
      await attempt();
      await attempt();
      expect(new Set(saved.map(({ hostKey }) => hostKey)).size).toBe(1);
      const runner = new Runner(pool.machine(booted.uid, saved.at(-1)));
      expect(await runner.close()).toEqual([]);
    },
  );
});

describe('certificate logins', () => {
  test.concurrent.each(['-t rsa -b 2048', '-t ecdsa -b 256', '-t ecdsa -b 384', '-t ecdsa -b 521'])(
    'a key made with %s logs in',
    async (type) => {
      const ssh = box.fill(sshCommand(box.access), await callerKey(type));
      expect(await shell(`${ssh} 'pwd; exit 3'`)).toEqual({ code: 3, stdout: '/workspace\n', stderr: '' });
    },
  );

  test.concurrent("the bare key and another machine's certificate are refused", async () => {
    for (const certificate of [box.key.publicKey, keys.certify('sbx_other', box.key.publicKey).certificate]) {
      const { code, stderr } = await shell(`${box.fill(sshCommand(box.access), box.key, certificate)} true`);
      expect([code, stderr]).toEqual([255, expect.stringContaining('Permission denied')]);
    }
  });

  test.concurrent.each([
    [2, 0],
    [-2, 0],
    [-60, 255],
  ])("with the service's clock %i minutes ahead, ssh exits with %i", async (minutes, code) => {
    const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.now() + minutes * 60_000);
    const ssh = box.fill(sshCommand(box.access));
    clock.mockRestore();
    expect((await shell(`${ssh} true`)).code).toBe(code);
  });

  test.concurrent('a login shell starts in the workspace and finds merv_run', async () => {
    const { stdout } = await shell(`${box.fill(sshCommand(box.access))} -T`, 'pwd; command -v merv_run');
    expect(stdout).toBe(`/workspace\n${box.access.home}/bin/merv_run\n`);
  });

  test.concurrent('the command gives up on a machine that goes silent', async () => {
    const { stdout } = await shell(box.fill(sshCommand(box.access)).replace('ssh ', 'ssh -G '));
    expect(stdout.split('\n')).toEqual(expect.arrayContaining(['connecttimeout 30', 'serveraliveinterval 30']));
  });

  test.concurrent('scp copies into the workspace', async () => {
    const scp = box.fill(sshCommand(box.access)).replace('ssh -p', 'scp -P').replace(/ \S+$/, '');
    const copied = await shell(`${scp} ${quote(`${box.key.path}.pub`)} merv@127.0.0.1:copied`);
    expect(copied).toMatchObject({ code: 0, stderr: '' });
    expect((await box.job('cat copied')).stdout).toContain(box.key.publicKey);
  });
});
