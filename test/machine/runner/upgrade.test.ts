import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { MiB } from '../../../contract/limits';
import { Runner } from '../../../machine/runner/runner';
import { scriptsFolder } from '../../../machine/runner/scripts';
import { assignments } from '../../../machine/shell';
import { Connection } from '../../../machine/ssh/connection';
import { Machine } from '../../../machine/ssh/pool';
import { keys, until, useMachines } from '../machines';

const { rent } = useMachines();
const RECORDED_RUNNER = join(__dirname, '../../upgrade/recorded/316fabf/runner.tar.gz');
const UNTIL_GO = 'echo ready; until [ -e /workspace/go ]; do sleep 0.1; done; echo went; exit 5';

/** A machine that has only the programs and receipts of release 316fabf, and that this service has not yet called. */
async function rentWithOldRunner(options = {}) {
  const box = await rent(options);
  const { home } = box.access;
  writeFileSync(box.file('runner.tar.gz'), readFileSync(RECORDED_RUNNER));
  // The recorded `env` names the recorded lease's folder, and the recorded session's process id could be anyone's here.
  const unpack = `rm -rf ${home}/lib ${home}/bin && tar -xzf runner.tar.gz -C ${home} --exclude=./env --exclude=./sessions`;
  expect(await box.ssh(unpack)).toMatchObject({ code: 0, stderr: '' });

  async function launchWithOldRunner(label: string, command: string, timeoutSeconds = 0) {
    const stdin = assignments({ command, cwd: '/workspace', environment: '', complete: '1' });
    const { stdout } = await box.ssh(`${home}/lib/runner launch ${label} ${timeoutSeconds} 0.1`, stdin);
    expect(stdout).toContain(`receipt 1 ${label} run running`);
  }
  const readFile = async (path: string) => (await box.ssh(`cat ${home}/${path}`)).stdout;
  return { ...box, launchWithOldRunner, readFile };
}

test("the receipts that release 316fabf recorded are read, and its jobs' labels stay claimed", async () => {
  const box = await rentWithOldRunner();
  expect(await box.launch('exit 0', {}, 'job_0my8admb55kiljaw')).toMatchObject({
    kind: 'run',
    end: { cause: 'exit', code: 3, leftovers: false },
  });
  // These were running when they were recorded, so here their supervisors are gone.
  expect(await box.runner.open(20_000)).toMatchObject([
    { label: 'detached', kind: 'merv_run', end: { cause: 'lost' }, stdout: { end: 6 } },
    { label: 'job_0my8adqfokjxdmzd', kind: 'run', end: { cause: 'lost' } },
  ]);
  expect(String(await box.bytes('detached'))).toBe('ready\n');
});

test('jobs that the old runner started are followed, cancelled, timed out, finished and closed', async () => {
  const box = await rentWithOldRunner();
  const oldSupervisor = await box.readFile('lib/supervise');
  await box.launchWithOldRunner('finishes', UNTIL_GO);
  await box.launchWithOldRunner('cancelled', 'setsid -f sleep 7100; sleep 7100');
  expect((await box.ssh('merv_run closed -- sleep 7100')).code).toBe(0);
  await box.launchWithOldRunner('overdue', 'sleep 7100', 3);

  const latest = new Map();
  const stop = new AbortController();
  const watching = (async () => {
    for await (const event of box.runner.watch(stop.signal)) if (event !== 'ready') latest.set(event.label, event);
  })().catch((error) => error);
  await until(() => latest.get('finishes')?.stdout.end === 'ready\n'.length);

  expect((await box.runner.stop('cancelled')).end).toMatchObject({ cause: 'cancel', code: 143 });
  expect(await box.job('touch go')).toMatchObject({ cause: 'exit', code: 0 });
  expect(await until(() => latest.get('finishes').end)).toMatchObject({ cause: 'exit', code: 5 });
  expect(String(await box.bytes('finishes'))).toBe('ready\nwent\n');
  expect(await until(() => latest.get('overdue')?.end)).toMatchObject({ cause: 'timeout' });
  expect(await box.runner.idleness()).toEqual({ jobs: 1, seconds: 0 });

  const closed = (await box.runner.close()).find(({ label }) => label === 'closed');
  expect(closed).toMatchObject({ kind: 'merv_run', end: { cause: 'lease_ended' } });
  expect((await box.ssh('grep -lx sleep /proc/[0-9]*/comm')).stdout).toBe('');
  expect(await box.readFile('jobs/_finishes/exit')).toMatch(/^1 exit 5 /);
  expect(await box.readFile('lib/supervise')).toBe(oldSupervisor);
  stop.abort();
  await watching;
});

test('after first contact, logins work as before and merv_run is the current one', async () => {
  const box = await rentWithOldRunner();
  await box.runner.ping();
  expect(await box.ssh('pwd; merv_run fresh -- true')).toEqual({
    code: 0,
    stdout: '/workspace\nmerv_run: started fresh\n',
    stderr: '',
  });
  await box.ended('fresh');
  expect(await box.readFile('jobs/_fresh/meta')).toMatch(/^2 kind=merv_run /);
  expect((await box.ssh(`${box.access.home}/lib/runner status fresh`)).stdout).toContain(' reason=exit code=0 ');
});

test('several workers may make first contact at once, by a call or a transfer, and later calls cost one command', async () => {
  const box = await rentWithOldRunner();
  writeFileSync(box.file('result'), 'kept');
  const workers = [1, 2, 3, 4].map(() => new Machine(box.access, keys.service(box.uid).privateKey()));
  const send = (worker: Machine) =>
    worker.transfer(['stat', '/workspace', 'result'], new AbortController().signal, ({ stdout }) => buffer(stdout));
  const [sent] = await Promise.all([send(workers[0]), ...workers.slice(1).map((worker) => new Runner(worker).ping())]);
  expect(String(sent)).toBe('4\n');
  const folders = await box.ssh(`find ${box.access.home}/lib -mindepth 1 -type d`);
  expect(folders.stdout).toBe(`${scriptsFolder(box.access.home)}\n`);

  const commands = jest.spyOn(Connection.prototype, 'start');
  await new Runner(box.machine).ping();
  await send(box.machine);
  expect(commands).toHaveBeenCalledTimes(2);
  commands.mockRestore();
  for (const worker of workers) worker.close();
});

test('a full disk does not keep the service from a job that the old runner started', async () => {
  const box = await rentWithOldRunner({
    shmBytes: 2 * MiB,
    before: 'mkdir /dev/shm/merv; ln -s /dev/shm/merv ~/.merv',
  });
  await box.launchWithOldRunner('stuck', 'sleep 600');
  await box.ssh('cat /dev/zero >/dev/shm/filler');
  expect((await box.runner.stop('stuck')).end).toMatchObject({ cause: 'cancel' });
  expect(await box.ssh('pwd')).toMatchObject({ code: 0, stdout: '/workspace\n' });

  // What stood in for the full disk may be cleared, as by a reboot.
  await box.ssh('rm -rf /dev/shm/filler /tmp/.merv-runner.*');
  expect(await box.job('echo back')).toMatchObject({ code: 0, stdout: 'back\n' });
});
