import { Gate } from '../../../api/dispatch/gate';
import { Links } from '../../../api/http/links';
import { waitRoute } from '../../../api/http/wait-route';
import { Changes } from '../../../store/db/changes';
import { Sealer } from '../../../store/seal';

afterEach(() => jest.useRealTimers());

test('a wait_url writes a comment every 20 s, and gives up after an hour', async () => {
  jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask'] });
  const job = async () => ({ id: 'job_1', project_id: 'prj_1', state: 'running' });
  const lease = async () => ({
    state: { status: 'running', time_limit: 86_400, term: { expires_at: Date.now() + 86_400_000 } },
  });
  const links = new Links('', new Sealer('a master key'));
  const store = { changes: new Changes(), jobs: { get: job, findByLabel: job }, leases: { get: lease } };
  const response = await waitRoute({ store, links, gate: new Gate() }).request(links.wait('sbx_1', 'long'));
  const text = response.text();
  await jest.advanceTimersByTimeAsync(3_600_000);
  expect(await text).toBe(`${'# waiting for long\n'.repeat(180)}MERV_RUNS_WAIT still_running long\n`);
});
