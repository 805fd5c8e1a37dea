import { decide } from '../../workflows/task/decide';
import { describeStep } from '../../workflows/task/steps';

const NOW = 1_000_000;

const machine = (uid: string, more = {}) => ({ uid, stage: 'ready', slots: 2, running: 0, finishing: 0, ...more });

function decideOn({ demand = 0, rentals = {}, rentRefusal = undefined, ...view }) {
  return decide(
    {
      isFinished: false,
      stopReason: null,
      counts: { queued: demand, running: 1, succeeded: 0, failed: 0, cancelled: 0 },
      demand,
      nextTrials: [...Array(demand).keys()],
      claimed: [],
      ended: [],
      toCancel: [],
      machines: [],
      maxMachines: 2,
      waitForCapacityMs: 60_000,
      rentals: { count: 1, machinelessSince: NOW, ...rentals },
      ...view,
    },
    { now: NOW, timings: { pollMs: 10_000, hurryMs: 30_000 }, rentRefusal },
  );
}

function decideFor(view) {
  const { steps, wakeAt } = decideOn(view);
  return { steps: steps.map(describeStep), wakeAt };
}

test('free slots are filled first, and a machine is rented only for the trials that are left', () => {
  const machines = [machine('a', { running: 1 })];
  expect(decideFor({ demand: 1, machines }).steps).toEqual(['Start trial 0 on a']);
  expect(decideFor({ demand: 2, machines }).steps).toEqual(['Start trial 0 on a', 'Rent machine 2']);
  expect(decideFor({ demand: 2, machines, maxMachines: 1 }).steps).toEqual(['Start trial 0 on a']);
});

test('a machine that is still booting is given back once a ready one can take its trials', () => {
  expect(decideFor({ demand: 2, machines: [machine('b', { stage: 'booting' }), machine('a')] }).steps).toEqual([
    'Start trial 0 on a',
    'Start trial 1 on a',
    'Give b back: it has nothing left to run',
  ]);
});

test('a machine is kept while the last save of a trial is under way', () => {
  expect(decideFor({ machines: [machine('a', { finishing: 1 })] }).steps).toEqual([]);
});

test('a silent machine is given up only when its time is over, and never during an outage of ours', () => {
  const silent = (giveUpAt) => ({
    machines: [machine('a', { running: 1, silence: { giveUpAt, cloudSaysStopped: false } })],
  });
  expect(decideFor(silent(NOW + 1))).toEqual({ steps: [], wakeAt: NOW + 1 });
  expect(decideFor(silent(null))).toEqual({ steps: [], wakeAt: undefined });
  expect(decideFor(silent(NOW)).steps).toEqual(['Give a back: it does not answer']);
});

test('a machine that is being deleted keeps its place until its cloud says that it is gone', () => {
  const view = { demand: 1, maxMachines: 1 };
  expect(decideFor({ ...view, machines: [machine('a', { stage: 'deleting' })] }).steps).toEqual([]);
  expect(decideFor({ ...view, machines: [machine('a', { stage: 'deleting', isGone: true })] }).steps).toEqual([
    'Rent machine 2',
  ]);
});

test('machines that never become ready end a task only when it has no other', () => {
  const view = { demand: 3, rentals: { neverReady: 'why' } };
  expect(decideFor(view).steps).toEqual(['Stop the task: provision_failed']);
  expect(decideFor({ ...view, machines: [machine('a', { running: 2 })] }).steps).toEqual([]);
});

test('a project at its max_sandboxes is waited for, and a spend limit is not', () => {
  const refusedBy = (limit: string) => ({
    code: 'spend_limit',
    message: '',
    details: { limit },
    at: NOW,
    openMachines: 0,
  });
  expect(decideFor({ demand: 1, rentRefusal: refusedBy('max_sandboxes') })).toEqual({
    steps: [],
    wakeAt: NOW + 30_000,
  });
  expect(decideFor({ demand: 1, rentRefusal: refusedBy('daily_limit_usd') }).steps).toEqual([
    'Stop the task: spend_limit',
  ]);
});

test('when the money runs low no trial starts, and saves are hurried before it runs out', () => {
  const low = { demand: 1, machines: [machine('a', { running: 1 })], money: { stopAt: NOW, spentAt: NOW + 150_000 } };
  expect(decideFor(low)).toEqual({
    steps: ['Stop the task: spend_limit', 'Give a back: the budget is nearly spent'],
    wakeAt: NOW + 110_000,
  });
  const money = { stopAt: 0, spentAt: NOW + 30_000 };
  const saving = { stopReason: 'spend_limit', machines: [machine('a', { stage: 'saving' })], money };
  expect(decideFor(saving).steps).toEqual(['Give a back: the budget is spent']);
  expect(decideOn(saving).steps).toMatchObject([{ deleteBy: NOW + 20_000 }]);
});

test('a trial that keeps losing spot machines takes only one on demand, which is rented if there is none', () => {
  const view = { demand: 2, nextTrials: [0], onDemandOnly: { demand: 1, nextTrials: [1] } };
  const spot = machine('a', { isSpot: true });
  expect(decideFor({ ...view, machines: [spot] }).steps).toEqual(['Start trial 0 on a', 'Rent machine 2 on demand']);
  expect(decideFor({ ...view, machines: [machine('b', { slots: 1 }), spot] }).steps).toEqual([
    'Start trial 1 on b',
    'Start trial 0 on a',
  ]);
  // A spot machine that is kept for it would hold the only place for ever.
  expect(decideFor({ ...view, demand: 1, nextTrials: [], machines: [spot], maxMachines: 1 }).steps).toEqual([
    'Give a back: it has nothing left to run',
  ]);
});

test('a replacement machine is kept between the end of a lost attempt and its settling', () => {
  const machines = [machine('b', { stage: 'booting' })];
  const decideAfter = (state: string) => decideFor({ demand: 0, machines, ended: [{ trial: 0, state }] }).steps;
  expect(decideAfter('failed')).toEqual(['Settle trial 0, whose attempt ended as failed']);
  expect(decideAfter('succeeded')).toContain('Give b back: it has nothing left to run');
});
