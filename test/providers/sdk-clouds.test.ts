import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { program, run } from '../../providers/local/programs';
import { fakes } from '../fakes';
import { BOOT_MARKER, captureError, newRef, startRig } from './harness';

describe.each(['aws', 'gcp'])('%s', (name) => {
  let cloud, definition, provider, connect, order, reach, rent, tearDown, dir;
  beforeEach(async () => {
    ({ cloud, definition, provider, connect, order, reach, rent, tearDown } = await startRig(fakes[name]()));
    dir = mkdtempSync(join(tmpdir(), 'merv-key-'));
  });
  afterEach(async () => {
    jest.restoreAllMocks();
    await cloud.stop();
    rmSync(dir, { recursive: true });
  });

  test('a real machine runs the boot script, which lets our key in', async () => {
    cloud.realMachines = true;
    const key = join(dir, 'key');
    await run(program('ssh-keygen'), ['-q', '-t', 'ed25519', '-N', '', '-f', key]);
    const publicKey = readFileSync(`${key}.pub`, 'utf8').trim();
    const bootScript = (user) => `#!/bin/sh
home=$(getent passwd ${user} | cut -d: -f6)
mkdir -p "$home/.ssh" && printf '\\n%s\\n' '${publicKey}' >>"$home/.ssh/authorized_keys"
cat >/workspace/booted <<'END'
${user}: "$it's" #1 é
END
`;
    const ref = await rent({ ...(await order()), bootScript });

    const { host, port, user } = (await reach(ref, 'up')).ssh;
    const options = ['StrictHostKeyChecking=no', 'UserKnownHostsFile=/dev/null', 'IdentitiesOnly=yes', 'BatchMode=yes'];
    const login = ['-qF', '/dev/null', ...options.map((option) => `-o${option}`), '-i', key, '-p', `${port}`];
    const said = execFileSync(program('ssh'), [...login, `${user}@${host}`, 'cat /workspace/booted']);
    expect(String(said)).toBe(`${user}: "$it's" #1 é\n`);
    await tearDown(ref);
    expect(cloud.holdings()).toEqual([]);
  });

  test('a retry from a new process sends the same token and body, and rents no twin', async () => {
    cloud.lagMs = 3_600_000;
    const sent = await order();
    cloud.fail('create', 'drop', 1);
    await captureError(provider.create(sent));
    expect(await provider.inspect(sent.ref)).toEqual({ state: 'gone' });
    expect(definition).toMatchObject({ listsLag: true, idempotentCreate: true });

    expect(await connect().create(sent)).toBe(cloud.machines[0].id);
    const [first, second] = cloud.calls.filter(({ op }) => op === 'create').map(({ path, body }) => path + body);
    expect(second).toBe(first);
    expect(cloud.machines).toHaveLength(1);
  });

  test('a call that is never answered ends at its deadline, and is sent once', async () => {
    const sent = await order();
    const ref = await rent();
    // Each deadline passes as soon as the call that hangs has arrived.
    const deadlines = [];
    jest.spyOn(AbortSignal, 'timeout').mockImplementation(() => {
      deadlines.push(new AbortController());
      return deadlines.at(-1).signal;
    });
    const attempts = {
      create: () => provider.create(sent),
      read: () => provider.inspect(ref),
      delete: () => provider.destroy(ref),
      all: () => connect().verify(),
    };
    for (const [op, attempt] of Object.entries(attempts)) {
      let hung = 0;
      cloud.recover();
      cloud.fail(op, 'hang');
      cloud.beforeCall = (call) => {
        if (op !== 'all' && call.op !== op) return;
        hung++;
        deadlines.at(-1).abort();
      };
      expect(await captureError(attempt())).toMatchObject({ kind: 'unavailable' });
      expect(hung).toBe(1);
    }
  });

  test('a refusal that repeats the request gives away neither credentials nor the boot script', async () => {
    const sent = await order();
    const script = `#!/bin/sh\n# ${BOOT_MARKER} ${'x '.repeat(300)}\n`;
    let refusals = 0;
    for (; ; refusals++) {
      cloud.recover();
      cloud.fail('all', 'echo', 1, refusals);
      const next = { ...sent, ref: newRef(sent.ref.region), bootScript: () => script };
      const outcome = await provider.create(next).catch((error) => error);
      if (!(outcome instanceof Error)) break;
      expect(outcome.message).not.toContain('MARKER');
      expect(outcome.message).not.toContain(Buffer.from(script).toString('base64').slice(0, 16));
    }
    expect(refusals).toBeGreaterThan(1);
  });

  test('a cloud that cannot be reached has taken no order', async () => {
    const sent = await order();
    await cloud.stop();
    expect(await captureError(connect().create(sent))).toMatchObject({ kind: 'retry_later' });
  });

  test('a success of the wrong shape is an outage, and not an empty list', async () => {
    const ref = await rent();
    for (const body of ['{}', '<html><body>Welcome</body></html>', '']) {
      cloud.answer = () => new Response(body);
      for (const call of [() => provider.inspect(ref), () => provider.list('merv-')]) {
        expect(await captureError(call())).toMatchObject({ kind: 'unavailable' });
      }
    }
  });

  test('a hundred machines polled at once share one list', async () => {
    Object.assign(cloud, { holdBoots: true, pageSize: 200 });
    const refs = Array.from({ length: 100 }, () => newRef(cloud.offer.region));
    for (const ref of refs) ref.id = cloud.addStranger(ref.name).id;
    const seen = await Promise.all(refs.map((ref) => provider.inspect(ref)));
    expect(seen).toEqual(refs.map(({ id }) => ({ state: 'starting', id })));
    expect(cloud.calls.filter(({ op }) => op === 'read')).toHaveLength(1);
  });

  test('two accounts that are used at once each act as themselves', async () => {
    const accounts = ['main', 'other'];
    for (const account of accounts) cloud.addStranger(`merv-${account}`, account);
    const lists = await Promise.all([...accounts, ...accounts].map((account) => connect(account).list('merv-')));
    expect(lists.flat().map((ref) => ref.name)).toEqual(['merv-main', 'merv-other', 'merv-main', 'merv-other']);
  });
});
