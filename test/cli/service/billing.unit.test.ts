import { describeLiveMachines, isPaid } from '../../../cli/service/billing';

const NOW = Date.parse('2030-01-01T12:00:00Z');
const machine = (provider: string, price_usd_per_hour: number | null, more = {}) => ({
  sandbox_uid: 'sbx_1',
  provider,
  instance_type: 'big',
  status: 'running',
  price_usd_per_hour,
  ordered_at: '2030-01-01T11:00:00.000Z',
  backstop_at: null,
  ...more,
});

afterEach(() => jest.restoreAllMocks());

test("a cloud's machine with no price is paid, and one's own only if it has a price", () => {
  const machines = [machine('verda', null), machine('ssh', 1), machine('ssh', null), machine('local', 0)];
  expect(machines.map(isPaid)).toEqual([true, true, false, false]);
});

test('stopping says what bills, at what rate, and whether anything ends it', () => {
  jest.spyOn(Date, 'now').mockReturnValue(NOW);
  const report = describeLiveMachines([
    machine('lambda_labs', 2.5),
    machine('aws', 55, { backstop_at: '2030-01-01T14:00:00.000Z' }),
    machine('gcp', 1, { backstop_at: '2030-01-01T11:30:00.000Z', status: 'cleanup_pending' }),
    machine('verda', null),
    machine('azure', 9, { ordered_at: null, status: 'provisioning' }),
    machine('local', 0),
  ]);
  expect(report.split('\n').slice(1, -1)).toEqual([
    '  sbx_1  lambda_labs big  running  $2.50/h, and NOTHING ENDS IT',
    '  sbx_1  aws big  running  $55.00/h, and ends itself at 2030-01-01T14:00:00.000Z (in 2h, $110.00 more)',
    '  sbx_1  gcp big  cleanup_pending  $1.00/h, and should have ended itself at 2030-01-01T11:30:00.000Z, but the bill for its disk goes on',
    '  sbx_1  verda big  running  an unknown price, and NOTHING ENDS IT',
    '  sbx_1  azure big  provisioning  not ordered yet, so it costs nothing',
    '  sbx_1  local big  running  free',
    'Billing goes on at $58.50/h, or $1404.00 a day, besides what has no known price.',
  ]);
  expect(describeLiveMachines([machine('local', 0)])).not.toContain('Billing');
});

test('stopping names the parts that bill on after a backstop which only stops the machine', () => {
  jest.spyOn(Date, 'now').mockReturnValue(NOW);
  const report = describeLiveMachines([machine('azure', 9, { backstop_at: '2030-01-01T14:00:00.000Z' })]);
  expect(report).toContain('(in 2h, $18.00 more), but the bill for its disk and address goes on\n');
});
