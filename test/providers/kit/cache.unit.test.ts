import { cacheFor, loadOnce } from '../../../providers/kit/sdk/cache';

afterEach(() => jest.restoreAllMocks());

const moveClock = (ms) => jest.spyOn(Date, 'now').mockReturnValue(Date.now() + ms);

test('callers share one load for each key, until its time is over', async () => {
  const load = jest.fn(async (key) => `${key} ${load.mock.calls.length}`);
  const read = cacheFor(60_000, load);
  expect(await Promise.all([read('a'), read('a'), read('b')])).toEqual(['a 1', 'a 1', 'b 2']);
  moveClock(30_000);
  expect(await read('a')).toBe('a 1');
  moveClock(31_000);
  expect(await read('a')).toBe('a 3');
});

test('a time limit of zero does not mean for ever', async () => {
  const load = jest.fn(async () => 'value');
  const read = cacheFor(0, load);
  await read('a');
  moveClock(10);
  await read('a');
  expect(load).toHaveBeenCalledTimes(2);
});

test.each([
  ['a cache', (load) => cacheFor(60_000, load)],
  ['a value that is loaded once', loadOnce],
])('%s does not keep a failure', async (_, make) => {
  const read = make(jest.fn().mockRejectedValueOnce(new Error('outage')).mockResolvedValue('value'));
  await expect(read('a')).rejects.toThrow('outage');
  expect(await read('a')).toBe('value');
});
