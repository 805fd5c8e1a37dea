import { reuseHint } from '../../../api/views/rental';

test('a request that names no market is told that the reused machine is spot', () => {
  expect(reuseHint([], undefined, 'spot')).toContain('It is spot, which this request did not ask for.');
  expect(reuseHint([], 'any', 'spot')).not.toContain('spot');
  expect(reuseHint([], undefined, 'on_demand')).not.toContain('spot');
});
