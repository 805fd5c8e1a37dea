import { check } from './checker';

const JOURNAL = ['alive tsk_1/0/a 1', 'alive tsk_1/0/a 5', 'alive tsk_1/0/b 6', 'done tsk_1/0/b 9'];

/** The rules that are broken by a task of one trial, which lost its first attempt and had a budget for ten seconds. */
function findBroken({ journal = JOURNAL, trial = {}, ended = {}, status = 'terminated', deletionAskedAt = 9000 }) {
  const artifact = { status: 'available', files: { result: { text: '0.1.2\n' } } };
  const trials = [{ trial: 0, state: 'succeeded', exit_code: 0, artifact, ...trial }];
  const task = {
    name: 'task0',
    kind: 'lose',
    unreadableCode: 42,
    usdPerHour: 3600,
    trials: [{ CODE: 0, STEPS: 2 }],
    ended: { task_id: 'tsk_1', state: 'succeeded', budget_usd: 10, sandbox_uids: [], trials, ...ended },
  };
  const violations = check({
    ...{ projects: [], leases: [], rentals: [], webhooks: [], files: [], secrets: [], failures: [] },
    journal,
    tasks: [task],
    taskLeases: [{ sandbox_uid: 'sbx_1', experiment_id: 'task0', status }],
    books: [{ kind: 'machine', name: 'merv-1', madeAt: 0, deletionAskedAt, goneAt: 60_000 }],
  });
  return Object.keys(violations).filter((rule) => violations[rule].length > 0);
}

test.each([
  ['nothing wrong', {}, []],
  ['attempts that overlap', { journal: [...JOURNAL, 'alive tsk_1/0/a 7'] }, ['two_live_attempts']],
  ['a success that never ran to its end', { journal: JOURNAL.slice(0, 3) }, ['wrong_trials']],
  ['a success with no result', { trial: { artifact: null } }, ['wrong_trials']],
  ['a trial that is missing', { ended: { trials: [] } }, ['wrong_trials']],
  [
    'a trial that was given up for no reason',
    { trial: { state: 'cancelled' }, ended: { state: 'failed' } },
    ['wrong_trials'],
  ],
  ['a damaged checkpoint', { journal: [...JOURNAL, 'damaged tsk_1/0/a 5'] }, ['bad_restores']],
  [
    'a trial that could not resume',
    { trial: { state: 'failed', exit_code: 42 }, ended: { state: 'failed' } },
    ['bad_restores'],
  ],
  ['a machine that is left', { status: 'running' }, ['machines_left']],
  ['a deletion that was asked for too late', { deletionAskedAt: 11_000 }, ['past_a_budget']],
])('the checker of tasks, given %s', (_, changes, broken) => {
  expect(findBroken(changes)).toEqual(broken);
});
