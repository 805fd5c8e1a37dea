import { once } from 'node:events';
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { findContainerFault } from '../../machine/runner/container';
import { type Rented, until, useMachines } from '../machine/machines';
import { describeJobs } from '../machine/runner/jobs.suite';
import { type Docker, ensureDocker, LOGIN, removeControlGroups, run, startDaemon, startRegistry } from './docker';
import { buildImage, CONTENTS } from './images';
import { describeStories } from './stories.suite';

const folder = mkdtempSync(join(tmpdir(), 'merv-containers-'));
const machines = useMachines();
let open: Awaited<ReturnType<typeof startRegistry>>;
let closed: typeof open;
let builder: Docker;
let box: Rented & { docker: Docker };

const named = (name: string, registry = open) => `${registry.address}/${name}`;
const inImage = (name: string, more = {}) => ({ container: { image: named(name), ...more } });

async function publish(name: string, fill, edition?: string) {
  await buildImage(builder, folder, named(name), fill, edition);
  await builder('push', named(name));
}

/** A machine with Docker, whose jobs run in the image with bash unless they name another. */
async function rent(options = {}, daemon = {}) {
  const rented = await machines.rent({ ...options, ...inImage('bash') });
  return { ...rented, docker: await startDaemon(rented.dir, daemon) };
}

beforeAll(async () => {
  await ensureDocker();
  [open, closed] = await Promise.all([startRegistry(folder), startRegistry(folder, { needsLogin: true })]);
  builder = await startDaemon((await machines.boot()).dir);
  await Promise.all(Object.entries(CONTENTS).map(([name, fill]) => publish(name, fill)));
  box = await rent();
  // The first job's log tells of the pull.
  expect((await box.job('true')).stderr).toBe(`merv: pulling ${named('bash')}\n`);
}, 600_000);

afterAll(async () => {
  await Promise.all([open?.stop(), closed?.stop()]);
  await removeControlGroups();
  rmSync(folder, { recursive: true });
});

describe('the job suite', () => describeJobs('GNU', { rentWithImage: rent }));

describe('a job in an image', () => {
  const isAlive = async (machine: Rented, seconds: number) =>
    (await machine.ssh(`grep -qsa '^sleep.${seconds}' /proc/[0-9]*/cmdline`)).code === 0;

  test.concurrent("has the image's files and variables, and its own files belong to the login", async () => {
    const job = await box.job('echo $EDITION $(id -un) $PWD; ls /usr/bin/rsync 2>/dev/null; touch made ~/kept');
    expect(job).toMatchObject({ code: 0, stdout: 'first merv /workspace\n' });
    expect(statSync(box.file('made')).uid).toBe(statSync(box.file('data')).uid);
    expect((await box.job('ls ~/kept')).code).toBe(0);
  });

  test.concurrent("has the machine's network, and as much shared memory as it has memory", async () => {
    const job = await box.job(
      `: </dev/tcp/${open.address.replace(':', '/')} && echo $(($(stat -f -c %b*%S /dev/shm)))`,
    );
    const memoryKb = Number(/\d+/.exec(readFileSync('/proc/meminfo', 'utf8'))[0]);
    expect(Number(job.stdout)).toBeGreaterThanOrEqual(memoryKb * 1024);
  });

  test.concurrent('runs once, however often it is launched', async () => {
    await Promise.all([1, 2, 3].map(() => box.launch('echo ran >>once', {}, 'once')));
    await box.ended('once');
    await box.launch('echo ran >>once', {}, 'once');
    expect(readFileSync(box.file('once'), 'utf8')).toBe('ran\n');
  });

  test.concurrent("may exit with one of Docker's own codes", async () => {
    expect(await box.job('exit 125')).toMatchObject({ cause: 'exit', code: 125, stderr: '' });
  });

  test.concurrent('is run by sh if the image has no bash', async () => {
    const job = await box.job(`echo "$0 $A"; sleep 8001 & exit 3`, { ...inImage('busybox'), env: { A: "it's\n" } });
    expect(job).toMatchObject({ cause: 'exit', code: 3, stdout: "sh it's\n\n", leftovers: true });
    expect(await isAlive(box, 8001)).toBe(false);
  });

  test.concurrent('gives a child its grace for a last checkpoint, after the shell has died', async () => {
    const child = `trap "sleep 2; echo saved; exit" TERM; echo ready; sleep 600 & wait`;
    const label = await box.started(`bash -c '${child}'; echo unreached`);
    await box.runner.stop(label);
    expect((await box.ended(label)).end).toMatchObject({ cause: 'cancel', code: 143 });
    expect(String(await box.bytes(label))).toBe('ready\nsaved\n');
  });

  test.concurrent('has its secrets on no command line, in no file, and unknown to Docker', async () => {
    const container = { image: named('bash', closed), registryLogin: LOGIN };
    const env = { TOKEN: 'MARKER-token', DOCKER_HOST: 'unix:///nowhere', PATH: '/bin' };
    const label = await box.started('printf %s $TOKEN | wc -c; env | grep -c pass:word; echo ready; sleep 600', {
      container,
      env,
    });
    expect(String(await box.bytes(label))).toBe('12\n0\nready\n');
    const spellings = `MARKER-|${Buffer.from(LOGIN).toString('base64')}`;
    const search = await box.ssh('grep -rlsaE -D skip -f - /proc/[0-9]*/cmdline ~/.merv ~/.docker', spellings);
    expect(search.stdout).toBe('');
    const running = await box.docker('ps', '--quiet', '--filter', `volume=${box.access.home}/jobs/_${label}`);
    expect(await box.docker('inspect', running)).not.toMatch(new RegExp(spellings));
    await box.runner.stop(label);
  });

  test.concurrent.each([
    ['an unknown tag', () => inImage('bash:nope'), /cannot pull .*bash:nope.*manifest unknown/],
    ['no login', () => ({ container: { image: named('busybox', closed) } }), /cannot pull .*no basic auth/],
    [
      'a wrong login',
      () => ({ container: { image: named('busybox', closed), registryLogin: 'reader:wrong' } }),
      /cannot pull .*unauthorized/,
    ],
    ['no shell', () => inImage('empty'), /cannot start .*\/bin\/sh.*no such file/s],
    ["another processor's shell", () => inImage('foreign'), /cannot start .*ended at once. The image is for /],
  ])('with %s fails to launch, and says why', async (_, launch, why) => {
    expect(await box.job('true', launch())).toMatchObject({
      cause: 'launch_failed',
      stderr: expect.stringMatching(why),
    });
  });

  test.concurrent('gets the image that its tag names now, but jobs with one pull key keep theirs', async () => {
    const edition = async (more = {}) => (await box.job('echo $EDITION', inImage('moving', more))).stdout;
    await publish('moving', CONTENTS.busybox, 'old');
    expect(await edition({ pullKey: 'tsk_1' })).toBe('old\n');
    await publish('moving', CONTENTS.busybox, 'new');
    expect([await edition({ pullKey: 'tsk_1' }), await edition()]).toEqual(['old\n', 'new\n']);
  });

  test.concurrent('can use an image that was built on the machine', async () => {
    await buildImage(box.docker, folder, named('unpublished'), CONTENTS.busybox, 'own');
    expect(await box.job('echo $EDITION', inImage('unpublished'))).toMatchObject({ code: 0, stdout: 'own\n' });
  });

  test.concurrent('can use one that has a digest and that no registry has, and says so', async () => {
    await box.docker('tag', named('bash'), named('renamed'));
    const stderr = expect.stringMatching(/using this machine's own .*renamed/);
    expect(await box.job('echo $EDITION', inImage('renamed'))).toMatchObject({ code: 0, stdout: 'first\n', stderr });
  });

  test.concurrent('is not stalled while its pull outlasts its stall timeout', async () => {
    let opened: Promise<void>;
    const slowRegistry = createServer(async (client) => {
      client.on('error', () => {});
      opened ??= sleep(8000);
      await opened;
      pipeline(client, connect(Number(open.address.split(':')[1]), '127.0.0.1'), client, () => {});
    }).listen(0, '127.0.0.1');
    await once(slowRegistry, 'listening');
    const container = { image: `127.0.0.1:${(slowRegistry.address() as AddressInfo).port}/bash` };
    const job = await box.job('echo ran; sleep 600', { container, stallTimeoutSeconds: 5 });
    slowRegistry.close();
    expect(job).toMatchObject({ cause: 'timeout', stdout: 'ran\n', evidence: { wasStalled: true } });
  });

  test.concurrent("that the kernel kills at its container's limit is out of memory, and its neighbour is not", async () => {
    const gate = (name: string) => `until [ -e ${name} ]; do sleep 0.1; done`;
    const labels = await Promise.all([
      box.started(
        `echo ready; ${gate('limited')}; (held=$(yes)); code=$?; touch killed; ${gate('logged')}; exit $code`,
      ),
      box.started(`echo ready; ${gate('logged')}; exit 137`),
    ]);
    const victim = await box.docker('ps', '--quiet', '--filter', `volume=${box.access.home}/jobs/_${labels[0]}`);
    await box.docker('update', '--memory=64m', '--memory-swap=64m', victim);
    writeFileSync(box.file('limited'), '');
    await until(() => existsSync(box.file('killed')));
    // A local machine has no sudo with which to read the kernel's log, so it is handed the real line of this kill.
    const kill = (await run('sh', ['-c', "dmesg | grep 'Killed process' | tail -n 1"])).stdout;
    writeFileSync(join(box.dir, 'disk/lib/bin/dmesg'), `#!/bin/sh\ncat <<'END'\n${kill}END\n`, { mode: 0o755 });
    writeFileSync(box.file('logged'), '');
    expect(await Promise.all(labels.map(box.ended))).toMatchObject([
      { end: { code: 137, evidence: { wasKilledForMemory: true } } },
      { end: { code: 137, evidence: { wasKilledForMemory: false } } },
    ]);
  });

  test.concurrent('can be cancelled at any moment of its start, and then leaves nothing running', async () => {
    for (const pause of [0, 0.2, 0.4, 0.7, 1, 1.5]) {
      const label = `cut${pause}`;
      const launching = box.launch('sleep 8002', {}, label);
      await box.ssh(`until [ -e ${box.access.home}/jobs/_${label} ]; do sleep 0.01; done; sleep ${pause}`);
      await Promise.all([launching, box.runner.stop(label)]);
      expect((await box.ended(label)).end.cause).toBe('cancel');
      expect(await isAlive(box, 8002)).toBe(false);
    }
  });

  test.concurrent('whose supervisor or starter is killed leaves no process and no container', async () => {
    const own = await rent();
    const stubborn = `trap '' TERM; setsid -f sleep 8003; echo ready; sleep 8003`;
    const [first, second] = await Promise.all([own.started(stubborn), own.started(stubborn)]);
    const starter = (label: string) => `$(cat ${own.access.home}/jobs/_${label}/session)`;
    await own.ssh(`kill -KILL $(cut -d' ' -f4 /proc/${starter(first)}/stat) ${starter(first)} ${starter(second)}`);
    const [lost, killed] = await Promise.all([own.ended(first), own.ended(second)]);
    expect([lost.end, killed.end]).toMatchObject([{ cause: 'lost' }, { cause: 'exit', code: 137 }]);
    expect(await isAlive(own, 8003)).toBe(false);
    await until(async () => (await own.docker('ps', '--all', '--quiet')) === '');
  });

  test.concurrent('whose container is killed from outside has failed', async () => {
    const label = await box.started('echo ready; sleep 600');
    await box.docker('kill', await box.docker('ps', '--quiet', '--filter', `volume=${box.access.home}/jobs/_${label}`));
    expect((await box.ended(label)).end).toMatchObject({ cause: 'exit', code: 137 });
    expect(String(await box.bytes(label, 'stderr'))).toMatch('killed from outside');
  });

  test.concurrent('keeps its exit code when the runner is removed, and is stopped when the machine closes', async () => {
    const own = await rent();
    const [gated, endless] = await Promise.all([
      own.started('echo ready; until [ -e go ]; do sleep 0.1; done; echo went'),
      own.started('echo ready; sleep 8004'),
    ]);
    await own.ssh('rm -rf ~/.merv; touch go');
    expect((await own.ended(gated)).end).toMatchObject({ cause: 'exit', code: 0 });
    expect(String(await own.bytes(gated))).toBe('ready\nwent\n');
    await own.runner.close();
    expect((await own.ended(endless)).end.cause).toBe('lease_ended');
    expect(await isAlive(own, 8004)).toBe(false);
  });

  test.concurrent('asks for the GPUs where there are some, and does not run without them', async () => {
    const own = await rent();
    writeFileSync(join(own.dir, 'disk/lib/bin/nvidia-smi'), '#!/bin/sh\necho GPU 0: Fake\n', { mode: 0o755 });
    expect(await own.job('true')).toMatchObject({
      cause: 'launch_failed',
      stderr: expect.stringMatching(/could not select device driver.*gpu/),
    });
  });

  test.concurrent('goes through sudo where the login may not use Docker, and is refused without it', async () => {
    const own = await rent();
    const inMachine = (path: string) => join(own.dir, 'disk', path);
    mkdirSync(inMachine('lib/roots'), { mode: 0o700 });
    appendFileSync(inMachine('home/.bashrc'), 'export DOCKER_HOST=unix:///var/lib/roots/docker.sock\n');
    expect(await findContainerFault(own.machine)).toContain('not in the group');

    // A local machine has no real sudo. This one opens the way to the daemon.
    const sudo = '#!/bin/sh\nshift; DOCKER_HOST=unix:///var/lib/docker.sock exec "$@" 7>&-\n';
    writeFileSync(inMachine('lib/bin/sudo'), sudo, { mode: 0o755 });
    const container = { image: named('busybox', closed), registryLogin: LOGIN };
    expect(await own.job('exit 4', { container })).toMatchObject({ cause: 'exit', code: 4 });
  });

  test.concurrent("carries the mark by which the release of someone's own machine finds a lease's processes", async () => {
    const own = await rent({ before: "echo 'ulimit -m 4000000000123' >~/.bashrc" });
    expect((await own.job('ulimit -H -m')).stdout).toBe('4000000000123\n');
  });

  test.concurrent('does not start where its processes would be out of reach', async () => {
    const own = await rent({}, { isRemote: true });
    expect(await findContainerFault(own.machine)).toBeNull();
    expect(await own.job('touch ran')).toMatchObject({
      cause: 'launch_failed',
      stderr: expect.stringContaining('could not be stopped'),
    });
    await until(async () => (await own.docker('ps', '--all', '--quiet')) === '');
    expect(existsSync(own.file('ran'))).toBe(false);
  });
});

describeStories({ publicImage: () => named('bash'), privateImage: () => named('bash', closed) });
