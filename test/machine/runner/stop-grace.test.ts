import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { type Rented, until, useMachines } from '../machines';

const { rent } = useMachines();

/** Notes each SIGTERM in `<name>.terms`, and goes on until `<name>.done` exists. */
const stubborn = (name: string) =>
  `trap 'echo >>${name}.terms' TERM; echo ready; until [ -e ${name}.done ]; do sleep 0.3 & wait $!; done; exit 9`;
/** The same in a child. The job's own command dies of the SIGTERM, as a shell that runs Python does. */
const stubbornChild = (name: string) => `(${stubborn(name)}) & wait`;

function countSigterms(box: Rented, name: string) {
  const path = box.file(`${name}.terms`);
  return existsSync(path) ? readFileSync(path).length : 0;
}

/** Waits until the job is being stopped, and gives the seconds from `since` to its SIGKILL. */
async function scheduledGrace(box: Rented, label: string, since: number) {
  const killAt = await until(async () => (await box.runner.status(label)).killAt);
  return (killAt - since) / 1000;
}

test.concurrent("a cancel waits out a job's own grace, also for its children and beyond the usual 10 s", async () => {
  const box = await rent();
  const label = await box.started(stubbornChild('slow'), { stopGraceSeconds: 13 });
  const askedAt = Date.now();
  const [receipt] = await Promise.all([box.runner.stop(label), box.runner.stop(label)]);
  expect(receipt.end).toMatchObject({ cause: 'cancel', code: 143 });
  expect(Date.now() - askedAt).toBeGreaterThanOrEqual(13_000);
  expect(countSigterms(box, 'slow')).toBe(1);
});

test.concurrent('a grace of 0 kills at once, and a stop with a long grace ends as soon as the job does', async () => {
  const box = await rent();
  const hasty = await box.started(stubborn('hasty'), { stopGraceSeconds: 0 });
  const killed = await box.runner.stop(hasty);
  expect(killed.end).toMatchObject({ cause: 'cancel', code: 137 });
  expect(killed.end.at - killed.killAt).toBeGreaterThanOrEqual(0);

  const careful = await box.started(stubborn('careful'), { stopGraceSeconds: 540 });
  const stopping = box.runner.stop(careful);
  await until(() => countSigterms(box, 'careful'));
  writeFileSync(box.file('careful.done'), '');
  expect((await stopping).end).toMatchObject({ cause: 'cancel', code: 9 });
});

test.concurrent("a timeout gives the job's own grace, and a cancel then sends no second SIGTERM", async () => {
  const box = await rent();
  const launchedAt = Date.now();
  const label = await box.started(stubborn('late'), { timeoutSeconds: 5, stopGraceSeconds: 300 });
  await until(() => countSigterms(box, 'late'));
  expect(await scheduledGrace(box, label, launchedAt)).toBeGreaterThanOrEqual(305);

  await box.machine.call('runner', ['stop', label, 1]);
  writeFileSync(box.file('late.done'), '');
  expect((await box.ended(label)).end).toMatchObject({ cause: 'timeout', code: 9 });
  expect(countSigterms(box, 'late')).toBe(1);
});

test.concurrent('a close gives each job its grace, returns while they run, and a later close can shorten it', async () => {
  const box = await rent();
  const [usual, short, long] = await Promise.all([
    box.started(stubborn('usual')),
    box.started(stubborn('short'), { stopGraceSeconds: 2 }),
    box.started(stubbornChild('long'), { stopGraceSeconds: 540 }),
  ]);
  const closedAt = Date.now();
  const grace = { defaultGraceSeconds: 120, maxGraceSeconds: 300 };
  const [receipts] = await Promise.all([box.runner.close(grace), box.runner.close(grace)]);
  const phases = Object.fromEntries(receipts.map(({ label, phase }) => [label, phase]));
  expect(phases).toEqual({ [usual]: 'running', [short]: 'ended', [long]: 'running' });
  // To the nearest minute, which leaves room for a slow computer.
  expect(Math.round((await scheduledGrace(box, usual, closedAt)) / 60)).toBe(2);
  expect(Math.round((await scheduledGrace(box, long, closedAt)) / 60)).toBe(5);

  const last = await box.runner.close({ defaultGraceSeconds: 120, maxGraceSeconds: 1 });
  expect(last.map(({ end }) => end?.cause)).toEqual(Array(3).fill('lease_ended'));
  expect(['usual', 'short', 'long'].map((name) => countSigterms(box, name))).toEqual([1, 1, 1]);
  expect((await box.ssh('grep -lx sleep /proc/[0-9]*/comm')).stdout).toBe('');
});

test.concurrent('a close with no arguments gives 10 s whatever the job asked for, and a later one cannot add to it', async () => {
  const box = await rent();
  await box.started(stubborn('greedy'), { stopGraceSeconds: 540 });
  const closedAt = Date.now();
  const closing = box.runner.close();
  await until(() => countSigterms(box, 'greedy'));
  const [receipt] = await box.runner.close({ defaultGraceSeconds: 120, maxGraceSeconds: 540 });
  expect(receipt.end).toMatchObject({ cause: 'lease_ended', code: 137 });
  expect(Date.now() - closedAt).toBeGreaterThanOrEqual(10_000);
  await closing;
});

test.concurrent('a job whose supervisor is killed during a long grace holds up no call', async () => {
  const box = await rent();
  const label = await box.started(`echo $PPID >supervisor; ${stubborn('orphan')}`, { stopGraceSeconds: 540 });
  const stopping = box.runner.stop(label);
  await until(() => countSigterms(box, 'orphan'));
  await box.ssh('kill -KILL $(cat supervisor)');
  expect((await stopping).end).toMatchObject({ cause: 'lost', leftovers: true });
  expect(countSigterms(box, 'orphan')).toBe(1);
});
