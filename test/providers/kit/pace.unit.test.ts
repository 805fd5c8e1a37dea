import { Pace, sharedRead } from '../../../providers/kit/pace';

test('a caller never gets a read that began before it asked, and those who wait share the next', async () => {
  const finish = [];
  const read = sharedRead(0, () => new Promise((resolve) => finish.push(resolve)));
  const first = read();
  await new Promise(setImmediate);
  const later = [read(), read()];
  finish[0]('old');
  expect(await first).toBe('old');
  await new Promise(setImmediate);
  finish[1]('new');
  expect(await Promise.all(later)).toEqual(['new', 'new']);
  expect(finish).toHaveLength(2);
});

test('a failed shared read does not spoil the next', async () => {
  const read = sharedRead(0, jest.fn().mockRejectedValueOnce(new Error('down')).mockResolvedValue('up'));
  await expect(read()).rejects.toThrow('down');
  expect(await read()).toBe('up');
});

test('a call that would wait long is sent back with the time to wait', async () => {
  const pace = new Pace(0);
  pace.pause(60_000);
  const error = await pace.turn().catch((refusal) => refusal);
  expect(error.kind).toBe('retry_later');
  expect(error.retryAfterMs).toBeGreaterThan(30_000);
});

test('a delete keeps its place in a queue that turns other calls away', async () => {
  const pace = new Pace(0);
  pace.pause(6000);
  const turns = await Promise.allSettled([pace.turn(), pace.turn(true)]);
  expect(turns).toMatchObject([{ reason: { kind: 'retry_later' } }, { status: 'fulfilled' }]);
});

test('a wait behind our own calls is routine, and one that the cloud asked for is not', async () => {
  const pace = new Pace(60_000);
  await pace.turn();
  await expect(pace.turn()).rejects.toMatchObject({ kind: 'retry_later', isRoutineWait: true });
  pace.pause(60_000);
  await expect(pace.turn()).rejects.toMatchObject({ kind: 'retry_later', isRoutineWait: false });
});

test('a burst goes at once, and the call after it waits for its turn', async () => {
  const pace = new Pace(60_000, 3);
  const turns = await Promise.allSettled([pace.turn(), pace.turn(), pace.turn(), pace.turn()]);
  expect(turns.map(({ status }) => status)).toEqual(['fulfilled', 'fulfilled', 'fulfilled', 'rejected']);
});

test('no burst goes during a pause that the cloud asked for', async () => {
  const pace = new Pace(1000, 100);
  pace.pause(60_000);
  await expect(pace.turn()).rejects.toMatchObject({ kind: 'retry_later', isRoutineWait: false });
});
