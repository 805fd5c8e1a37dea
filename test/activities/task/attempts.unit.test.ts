import { judgeAttempt } from '../../../activities/task/judge';
import { parseMetrics } from '../../../activities/task/metrics';

describe('what becomes of a trial whose attempt has ended', () => {
  const judge = ({ job = {}, trial = {}, task = {}, ...more }) =>
    judgeAttempt({
      task: { spec: { retries: 1, maxRecoveries: 2 }, reason: null, ...task },
      trial: { cancel_asked: 0, retries_used: 0, recoveries_used: 0, fallback_checkpoint_id: null, ...trial },
      job: { state: 'failed', reason: 'exit', started_at: 0, finished_at: 1000, ...job },
      lastSaveIsWhole: true,
      leaseRanOutOfMoney: false,
      ...more,
    });
  const lost = { reason: 'machine_lost' };
  const restored = { fallback_checkpoint_id: 'chk_1' };

  test.each([
    ['exit 0 with a whole save', { job: { state: 'succeeded' } }, 'succeed'],
    ['exit 0 with a partial save', { job: { state: 'succeeded' }, lastSaveIsWhole: false }, 'fail'],
    ['its own failure', {}, 'retry'],
    ['its own failure, with no retry left', { trial: { retries_used: 1 } }, 'fail'],
    ['a lost machine, with no retry left', { job: lost, trial: { retries_used: 1 } }, 'recover'],
    ['a lost machine, with no recovery left', { job: lost, trial: { recoveries_used: 2 } }, 'fail'],
    ['a lost machine, in a cancelled task', { job: lost, task: { reason: 'cancel' } }, 'cancel'],
    ['a lease that ran out of money', { job: { reason: 'lease_ended' }, leaseRanOutOfMoney: true }, 'pause'],
    ['a failure soon after a restore', { trial: restored }, 'fall_back'],
    ['a failure 10 minutes after a restore', { trial: restored, job: { finished_at: 600_000 } }, 'retry'],
    ['a failure of the try from the earlier checkpoint', { trial: { ...restored, is_fallback: 1 } }, 'retry'],
    ['a container that did not start', { trial: restored, job: { reason: 'launch_failed' } }, 'retry'],
    ['a restore that failed', { trial: restored, job: { reason: 'launch_failed', started_at: null } }, 'fall_back'],
    ['a restore that stalled', { trial: restored, job: { reason: 'lost', started_at: null } }, 'recover'],
    ['a timeout soon after a restore', { trial: restored, job: { state: 'timed_out', reason: 'timeout' } }, 'retry'],
  ])('%s', (_, evidence, verdict) => {
    expect(judge(evidence)).toBe(verdict);
  });
});

describe("a trial's metrics", () => {
  test.each([
    ['metrics.json comes first', '{"a": 1}', '{"a": 2}\n', { a: 1 }],
    ['a half-written metrics.json gives way', '{"a": ', '{"a": 2}\n', { a: 2 }],
    ['a torn last line is passed over', '', '{"a": 1}\r\n{"a": 2}\r\n{"a": {"b": 3}', { a: 2 }],
    ['nested keys are joined', '{"a": {"b": {"c": 1}}, "d": [1, 2]}', '', { 'a.b.c': 1, d: [1, 2] }],
    [
      "Python's numbers are null",
      '{"a": NaN, "b": -Infinity, "NaN": "NaN \\" NaN"}',
      '',
      { a: null, b: null, NaN: 'NaN " NaN' },
    ],
    ['a byte order mark is no obstacle', '\ufeff{"a": 1}', '', { a: 1 }],
    ['only an object will do', '[1]', '2\n', null],
  ])('%s', (_, json, lines, metrics) => {
    expect(parseMetrics(json, lines)).toEqual(metrics);
  });
});
