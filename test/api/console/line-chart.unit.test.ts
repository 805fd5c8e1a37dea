import fc from 'fast-check';
import { chooseTicks, LineChart } from '../../../api/console/line-chart';

const draw = (lines, more = {}) => String(LineChart({ title: 'Loss', lines, ...more }) ?? '');

test('a line is broken where a value is not known, and its label stays text', () => {
  const points = [0, 100, null, 50, 50].map((y, x) => [x, y]);
  const html = draw([{ label: '<b>lr</b>', points }]);
  expect(html).toContain('d="M0.0 1000.0h0L250.0 0.0M750.0 500.0h0L1000.0 500.0"');
  expect(html).toContain('&lt;b&gt;lr&lt;/b&gt; <b>50</b>');
});

test('a chart with no value is not drawn', () => {
  expect(draw([{ label: 'GPU 0', points: [[1, null]] }])).toBe('');
});

test('any numbers get a few ticks, and a place on the chart', () => {
  const value = fc.double({ min: -1e300, max: 1e300, noNaN: true });
  fc.assert(
    fc.property(value, value, fc.boolean(), (a, other, isFlat) => {
      const b = isFlat ? a : other;
      const ticks = chooseTicks(Math.min(a, b), Math.max(a, b));
      expect(ticks.length).toBeGreaterThanOrEqual(2);
      expect(ticks.length).toBeLessThanOrEqual(7);
      expect(draw([{ label: 'x', points: [a, b].map((y, x) => [x, y]) }])).not.toMatch(/NaN|Infinity/);
    }),
    { seed: 19, numRuns: 200 },
  );
});
