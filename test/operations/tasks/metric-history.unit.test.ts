import { parseHistory } from '../../../operations/tasks/metric-history';

const toFile = (lines: object[]) => lines.map((line) => `${JSON.stringify(line)}\r\n`).join('');

test('numbers are read by their dotted names, NaN is a gap, and what is no whole object is passed over', () => {
  const file = '{"loss": 2, "tag": "a"}\nwarning\n\n{"loss": NaN, "eval": {"acc": 0.5}}\n{"loss": 1e999}\n{"loss": 0.';
  expect(Object.fromEntries(parseHistory(file).series)).toEqual({
    loss: [
      [1, 2],
      [2, null],
      [3, null],
    ],
    'eval.acc': [[2, 0.5]],
  });
});

test('a step that starts again in each epoch, or that a line lacks, is no axis', () => {
  const lines = [0, 1, 2, 3].map((n) => ({ step: n % 2, epoch: n >> 1, iter: n || undefined, loss: n }));
  const { axes, series } = parseHistory(toFile(lines));
  expect([[...axes.keys()], [...axes.get('epoch').values()], [...series.keys()]]).toEqual([
    ['epoch'],
    [0, 0, 1, 1],
    ['loss'],
  ]);
});

test('a long series is thinned, and keeps its ends, its spikes and its gaps', () => {
  const odd = { 777: 99, 778: -99, 5000: null };
  const lines = Array.from({ length: 20_000 }, (_, step) => ({ step, loss: step in odd ? odd[step] : Math.sin(step) }));
  const { series, axes } = parseHistory(toFile(lines));
  const kept = series.get('loss').map(([line]) => axes.get('step').get(line));
  expect(kept.length).toBeLessThan(310);
  expect(kept).toEqual(expect.arrayContaining([0, 777, 778, 5000, 19_999]));
});
