import { Catalog, suitsSearch } from '../../providers/catalog';

afterEach(() => jest.restoreAllMocks());

const account = { id: 'acc_1', provider: 'verda' };
const offer = { provider: 'verda', instance_type: 'small', price_usd_per_hour: 1, available: true };
const catalogWith = (offers) => new Catalog({ connect: () => ({ offers }) });
const moveClock = (ms) => jest.spyOn(Date, 'now').mockReturnValue(Date.now() + ms);

test('offers are kept for half a minute, and an error for a few seconds', async () => {
  const offers = jest.fn().mockRejectedValueOnce(new Error('It is down.')).mockResolvedValue([offer]);
  const catalog = catalogWith(offers);
  const list = () => catalog.list([account], undefined, 1000);
  const failed = { offers: [], errors: [{ provider: 'verda', message: 'It is down.' }] };
  expect([await list(), await list()]).toEqual([failed, failed]);
  moveClock(6000);
  expect(await list()).toEqual({ offers: [{ ...offer, market: 'on_demand' }], errors: [] });
  moveClock(29_000);
  await list();
  expect(offers).toHaveBeenCalledTimes(2);
  moveClock(2000);
  await list();
  expect(offers).toHaveBeenCalledTimes(3);
});

test('a cloud that hangs is asked once, and keeps only the first caller waiting', async () => {
  const offers = jest.fn(() => new Promise(() => {}));
  const catalog = catalogWith(offers);
  expect((await catalog.list([account], undefined, 10)).errors).toHaveLength(1);
  moveClock(3_600_000);
  expect((await catalog.list([account], undefined, 3_600_000)).errors).toHaveLength(1);
  expect(offers).toHaveBeenCalledTimes(1);
});

test('select takes a local machine only if the request names it', () => {
  const local = { ...offer, provider: 'local', instance_type: 'local' };
  const search = { select: 'cheapest', filters: {} };
  expect(suitsSearch(offer, search)).toBe(true);
  expect(suitsSearch(local, search)).toBe(false);
  expect(suitsSearch(local, { ...search, filters: { provider: 'local' } })).toBe(true);
  expect(suitsSearch(local, { ...search, instance_type: 'local' })).toBe(true);
});
