import { sortTrials } from '../../contract/trial-order';
import { listParams } from '../../operations/tasks/params';

test('a matrix gives a trial for each combination, with the last name changing fastest', () => {
  expect(listParams({ matrix: { A: [1, 2], B: ['x', null] } })).toEqual([
    { A: 1, B: 'x' },
    { A: 1, B: null },
    { A: 2, B: 'x' },
    { A: 2, B: null },
  ]);
  expect(listParams({})).toEqual([{}]);
});

test('a matrix that is too large is refused without being expanded', () => {
  const values = [...Array(1000).keys()];
  expect(() => listParams({ matrix: { A: values, B: values, C: values, D: values } })).toThrow('at most 10000');
  expect(() => listParams({ matrix: { A: values, B: ['x'.repeat(20_000)] } })).toThrow('16 MiB');
});

describe('sorting trials', () => {
  const trials = [
    { params: { LR: '1e-3' }, metrics: { loss: null } },
    { params: { LR: '3e-4' }, metrics: { loss: 10 } },
    { params: { LR: 'auto' }, metrics: null },
    { params: { LR: '0.01' }, metrics: { loss: 9 } },
  ];

  test.each([
    ['loss', [3, 1, 0, 2]],
    ['-loss', [1, 3, 0, 2]],
    ['LR', [1, 0, 3, 2]],
    ['- Loss', [1, 3, 0, 2]],
    ['constructor', undefined],
  ])('by %s', (sort, order) => {
    expect(sortTrials(trials, sort)?.map((trial) => trials.indexOf(trial))).toEqual(order);
  });
});
