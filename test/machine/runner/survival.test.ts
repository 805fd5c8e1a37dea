import { readFileSync } from 'node:fs';
import { Runner } from '../../../machine/runner/runner';
import { scriptsFolder } from '../../../machine/runner/scripts';
import { assignments, quoteWords } from '../../../machine/shell';
import { Connection, Unreachable } from '../../../machine/ssh/connection';
import { killHost, rebootHost } from '../../../providers/local/host';
import { keys, until, useMachines } from '../machines';

const { rent, pool } = useMachines();
const COUNTED = 'echo run >>runs; echo ready; until [ -e go ]; do sleep 0.1; done; exit 5';

test.concurrent('a job whose wrapper is killed is lost, a watch says so, and what it left is killed', async () => {
  const box = await rent();
  const label = await box.started(`echo $PPID >wrapper; echo $$ >job; ${COUNTED}`);
  const stop = new AbortController();
  for await (const event of box.runner.watch(stop.signal)) {
    if (event === 'ready') await box.ssh('kill -KILL $(cat wrapper)');
    else if (event.end) break;
  }
  stop.abort();
  expect((await box.launch(COUNTED, {}, label)).end).toMatchObject({ cause: 'lost', code: null });
  expect((await box.ssh('kill -0 $(cat job)')).code).toBe(1);
  expect(readFileSync(box.file('runs'), 'utf8')).toBe('run\n');
});

test.concurrent('after a reboot a running job is lost and does not run again, and an ended one stands', async () => {
  const box = await rent();
  const [label, done] = await Promise.all([box.started(COUNTED), box.job('exit 4')]);
  await rebootHost(box.dir);
  expect((await box.ended(label)).end).toMatchObject({ cause: 'lost', code: null });
  expect((await box.launch(COUNTED, {}, label)).end.cause).toBe('lost');
  expect(String(await box.bytes(label))).toBe('ready\n');
  expect((await box.runner.status(done.label)).end).toMatchObject({ cause: 'exit', code: 4 });
  expect(await box.job('cat runs')).toMatchObject({ code: 0, stdout: 'run\n' });

  await killHost(box.dir);
  await expect(box.runner.status(label)).rejects.toBeInstanceOf(Unreachable);
});

test.concurrent('a link cut at any moment of a launch, then a retry, gives one run', async () => {
  const box = await rent();
  const login = { ...box.access, privateKey: keys.service(box.uid).privateKey(), hostKeys: [box.access.hostKey] };
  const delays = [0, 2, 4, 6, 8, 10, 13, 16, 20, 30, 50, 100];
  for (const ms of delays) {
    const command = `echo ${ms} >>runs; sleep 0.2; exit 5`;
    const connection = await Connection.open(login);
    const line = quoteWords([`${scriptsFolder(box.access.home)}/runner`, 'launch', `cut${ms}`, 0, 1]);
    const { stdin, stdout, exit } = connection.start(line, new AbortController().signal);
    stdin.end(assignments({ command, cwd: '/workspace', environment: '', complete: '1' }));
    stdout.resume();
    setTimeout(() => connection.close(), ms);
    await exit.catch(() => {});
    await Promise.all([1, 2].map(() => box.launch(command, {}, `cut${ms}`)));
  }
  for (const ms of delays) expect((await box.ended(`cut${ms}`)).end).toMatchObject({ cause: 'exit', code: 5 });
  const runs = readFileSync(box.file('runs'), 'utf8').trim().split('\n').map(Number);
  expect(runs.sort((a, b) => a - b)).toEqual(delays);
});

test.concurrent('a job outlives sshd and all its sessions, and a new watch reports its end', async () => {
  const box = await rent();
  const label = await box.started(COUNTED);
  const watch = box.runner.watch(new AbortController().signal);
  await watch.next();
  const drained = (async () => {
    for await (const _ of watch);
  })().catch((error) => error);
  await box.ssh(`kill -KILL $(grep -l '^sshd' /proc/[0-9]*/comm | cut -d/ -f3)`);
  expect(await drained).toBeInstanceOf(Unreachable);
  await until(async () => (await box.ssh('touch go')).code === 0);

  const stop = new AbortController();
  let end: unknown;
  for await (const event of new Runner(pool.machine(box.uid, box.access)).watch(stop.signal)) {
    end = event !== 'ready' && event.label === label && event.end;
    if (end) break;
  }
  stop.abort();
  expect(end).toMatchObject({ cause: 'exit', code: 5 });
  await until(async () => (await box.job(`ls ${box.access.home}/watchers`)).stdout === '');
});

test.concurrent('closing stops many jobs together, and leaves an earlier end as it was', async () => {
  const box = await rent();
  await box.job('for i in $(seq 20); do merv_run many$i -- sleep 600; done; merv_run early -- false');
  await box.ended('early');
  const receipts = (await box.runner.close()).filter(({ kind }) => kind === 'merv_run');
  expect(receipts.map(({ end }) => end.cause).sort()).toEqual(['exit', ...Array(20).fill('lease_ended')]);
  expect((await box.ssh('grep -lx sleep /proc/[0-9]*/comm')).stdout).toBe('');
  expect(await box.ssh('merv_run late -- true')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('released'),
  });
});

test.concurrent('receipts outlive a job that empties the workspace', async () => {
  const box = await rent();
  expect(await box.job('rm -rf /workspace/* /tmp/*; echo gone')).toMatchObject({ code: 0, stdout: 'gone\n' });
});
