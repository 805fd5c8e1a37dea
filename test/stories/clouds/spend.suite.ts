import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../support/until';
import { ended, lambda, project, release, sandboxesOf } from './harness';

const DAY_MS = 86_400_000;
const toMidnight = () => DAY_MS - (Date.now() % DAY_MS);
const midnight = (days = 0) => new Date(Date.now() + toMidnight() + days * DAY_MS).toISOString();

/** Costs $4. */
const COSTLY = { provider: 'lambda', instance_type: 'costly', time_limit: 120 };
const ask = (agent, more = {}) => agent.post('sandbox.request', { public_key: agent.publicKey, ...COSTLY, ...more });

async function refusalOf(agent, more = {}) {
  const { error } = (await ask(agent, more)).body;
  expect(error).toMatchObject({ code: 'spend_limit' });
  return error.details;
}

/** Its own key, so that its offers are not those cached before the test's types were added. */
const spender = (rules = {}, more = {}) =>
  project(lambda, { rules, credentials: lambda.credentials('main+spend'), ...more });

describe('spend', () => {
  beforeEach(async () => {
    lambda.sell('costly', 12_000);
    lambda.sell('cheap', 17);
    lambda.sell('unpriced', 0);
    // A lease that crosses midnight is split between two days, which only one test wants.
    if (toMidnight() < 200_000) await sleep(toMidnight());
  });

  test.each([
    ["the project's daily limit", { daily_limit_usd: 10 }, {}, { limit: 'daily_limit_usd' }],
    ["the cloud's daily limit", {}, { daily_limit_usd: 10 }, { limit: 'daily_limit_usd', provider: 'lambda_labs' }],
    ['the monthly limit', { monthly_limit_usd: 10 }, {}, { limit: 'monthly_limit_usd' }],
    ["the experiment's limit", { experiment_limit_usd: 10 }, {}, { limit: 'experiment_limit_usd', resets_at: null }],
  ])('with $10 left of %s, two of twenty $4 requests pass', async (_, rules, cloud, details) => {
    const agent = await spender(rules, cloud);
    const wish = { experiment_id: 'race', additional: true };
    const replies = await Promise.all(Array.from({ length: 20 }, () => ask(agent, wish)));
    const errors = replies.flatMap(({ body }) => body.error ?? []);
    expect(errors).toMatchObject(
      Array(18).fill({ code: 'spend_limit', details: { ...details, size: 10, requested_usd: 4 } }),
    );
    expect(errors[0].details.accrued_usd + errors[0].details.committed_usd).toBeCloseTo(8, 3);
    await until(() => lambda.machines.length === 2);

    const [{ sandbox_uid }, ...others] = await sandboxesOf(agent);
    expect(others).toHaveLength(1);
    expect(await agent.refused('sandbox.extend', { sandbox_uid, seconds: 61 })).toMatchObject({ details });
    expect(await agent.call('sandbox.extend', { sandbox_uid, seconds: 30 })).toMatchObject({ time_limit: 150 });
  });

  test("a lease across midnight counts against tomorrow's limit too", async () => {
    const agent = await spender({ daily_limit_usd: 10 });
    const wish = { instance_type: 'cheap', time_limit: Math.floor((toMidnight() + DAY_MS) / 1000) - 60 };
    const replies = await Promise.all(Array.from({ length: 20 }, () => ask(agent, wish)));
    expect(replies.filter(({ status }) => status === 200)).toHaveLength(2);
    const { by_day } = await agent.call('spend.report');
    expect(by_day[1]).toEqual({ day: midnight().slice(0, 10), accrued_usd: 0, committed_usd: expect.closeTo(8.16, 1) });

    await agent.operator.call('project.update', { daily_limit_usd: 12.2 });
    const details = await refusalOf(agent, wish);
    // Within minutes of midnight, today is as full as tomorrow.
    expect(toMidnight() > DAY_MS - 600_000 ? [midnight(), midnight(1)] : [midnight(1)]).toContain(details.resets_at);
  });

  test('no price is not zero, and a limit of 0 is a real one', async () => {
    const agent = await spender();
    expect(await refusalOf(agent, { instance_type: 'unpriced' })).toMatchObject({ size: 100, requested_usd: null });
    await agent.operator.call('project.update', { daily_limit_usd: 0 });
    expect(await refusalOf(agent, { instance_type: 'cheap' })).toMatchObject({ size: 0, resets_at: midnight() });
    expect([await sandboxesOf(agent), lambda.holdings()]).toEqual([[], []]);
  });

  test('the price ceiling, the count, the lifetime and a pause each refuse by name, and end no lease', async () => {
    const agent = await spender({ max_price_usd_per_hour: 1, max_sandboxes: 1, max_lifetime_seconds: 3600 });
    const cheap = { instance_type: 'cheap', idempotency_key: 'again' };
    expect(await refusalOf(agent)).toMatchObject({ limit: 'max_price_usd_per_hour', size: 1 });
    expect((await ask(agent, { ...cheap, time_limit: 3601 })).body.error.code).toBe('lease_limit');
    const { sandbox_uid } = (await ask(agent, cheap)).body;
    expect(await refusalOf(agent, { instance_type: 'cheap' })).toMatchObject({ limit: 'max_sandboxes', size: 1 });
    expect((await agent.refused('sandbox.extend', { sandbox_uid, seconds: 3600 })).code).toBe('lease_limit');

    await agent.operator.call('project.update', { paused: true, daily_limit_usd: 0, clear: 'max_sandboxes' });
    expect(await refusalOf(agent, { instance_type: 'cheap' })).toMatchObject({ limit: 'paused' });
    expect((await agent.refused('sandbox.extend', { sandbox_uid, seconds: 1 })).details.limit).toBe('paused');
    expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject({ status: 'provisioning' });
    await release(agent, sandbox_uid);
    await ended(agent, lambda, sandbox_uid);

    await agent.operator.call('project.update', { paused: false, clear: 'daily_limit_usd' });
    expect((await ask(agent, { instance_type: 'cheap' })).status).toBe(200);
  });

  test('the report shows what is committed, and a release gives back what was not used', async () => {
    const agent = await spender({ daily_limit_usd: 10, experiment_limit_usd: 5 });
    const { sandbox_uid } = (await ask(agent, { experiment_id: 'tuning' })).body;
    const during = await agent.call('spend.report');
    expect(during.today.accrued_usd + during.today.committed_usd).toBeCloseTo(4, 3);
    expect(during).toMatchObject({ usd_per_hour: 120, by_experiment: [{ left_usd: expect.closeTo(1, 3) }] });
    expect(during.limits).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ provider: null, left_usd: expect.closeTo(6, 3), resets_at: midnight() }),
        expect.objectContaining({ provider: 'lambda_labs', left_usd: expect.closeTo(96, 3) }),
      ]),
    );

    await until(() => lambda.machines.length === 1);
    await release(agent, sandbox_uid);
    const { cost_usd } = await ended(agent, lambda, sandbox_uid);
    expect(cost_usd).toBeGreaterThan(0);
    const spent = { accrued_usd: expect.closeTo(cost_usd, 5), committed_usd: 0 };
    expect(await agent.call('spend.report')).toMatchObject({
      today: spent,
      usd_per_hour: 0,
      by_day: [spent],
      by_provider: [{ provider: 'lambda_labs', ...spent }],
      by_experiment: [{ experiment_id: 'tuning', ...spent }],
    });
  });
});
