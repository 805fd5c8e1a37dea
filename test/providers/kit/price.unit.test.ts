import { hourlyPrice, Rate } from '../../../providers/kit/price';

test('a rate that is missing or not a number makes the price unknown, never low', () => {
  const rates = ['1.50', '0E-9', 2, '', 'free', -1, null, undefined].map((rate) => Rate.parse(rate));
  expect(rates).toEqual([1.5, 0, 2, null, null, null, null, null]);
  expect(hourlyPrice([2, 8], [0.001, 100], [0, 5], [null, 0])).toBe(16.1);
  expect(hourlyPrice([2, 8], [null, 100])).toBeNull();
  expect(hourlyPrice([0, 1], [0.01, 1])).toBeNull();
});
