import { DEFAULT_TIMINGS } from '../../../contract/settings';
import { Workflows } from '../../../temporal/workflows';
import { newProject, rent, sqliteSites, terminate, useWorld } from '../../store/harness';
import { copyAsRunning, sweepOver } from '../../support/copied-fleet';

const LEASES = 2500;

describe('the sweep of a large fleet', () => {
  const world = useWorld(sqliteSites());
  let copies;
  let account;
  beforeAll(async () => {
    account = world.store.accounts.identify('verda', { api_key: 'k' }, {});
    await world.store.accounts.save(account);
    const { uid } = await rent(world.store, await newProject(world.store), { accountId: account.id });
    copies = await copyAsRunning(world.store, uid, LEASES);
    await terminate(world.store, uid);
    await world.store.db.updateTable('leases').set({ committed_until: 1 }).where('id', '=', copies[7].id).execute();
  });

  /** Counts the calls to a Temporal in whose list all leases are open but `dead`. */
  function countingTemporal(dead: string) {
    const open = copies.filter(({ id }) => id !== dead).map(({ id }) => ({ execution: { workflowId: id } }));
    const list = jest.fn(async ({ pageSize, nextPageToken: [page] = [0] }) => ({
      executions: open.slice(page * pageSize, (page + 1) * pageSize),
      nextPageToken: (page + 1) * pageSize < open.length ? [page + 1] : [],
    }));
    const client = {
      options: {},
      withDeadline: (_, call) => call(),
      workflowService: { listWorkflowExecutions: list },
    };
    const workflows = new Workflows(client, world.store, { timings: DEFAULT_TIMINGS });
    const health = jest.spyOn(workflows, 'health').mockImplementation(async (id) => (id === dead ? 'missing' : 'open'));
    jest.spyOn(workflows, 'readLeaseState').mockResolvedValue(undefined);
    jest.spyOn(workflows, 'startLease').mockResolvedValue();
    return { workflows, list, askedAbout: () => new Set(health.mock.calls.flat()) };
  }

  test('lists the leases a thousand at a time, and asks only about those that are unlisted or overdue', async () => {
    const dead = copies[2222].id;
    const { workflows, list, askedAbout } = countingTemporal(dead);
    expect(await sweepOver(world.store, workflows, copies).resumeLeases()).toEqual([dead]);
    expect([list.mock.calls.length, askedAbout()]).toEqual([3, new Set([copies[7].id, dead])]);
  });

  test('asks about each lease if Temporal cannot list them', async () => {
    const { workflows, list, askedAbout } = countingTemporal(copies[0].id);
    list.mockRejectedValue(new Error('The visibility store is down.'));
    expect(await sweepOver(world.store, workflows, copies).resumeLeases()).toEqual([copies[0].id]);
    expect(askedAbout().size).toBe(LEASES);
  });

  test('finds the one stray and the one orphan among all the machines', async () => {
    const [stray, orphan] = [`${copies.at(-1).name}-2`, `${copies[0].name}x`];
    const destroy = jest.fn(async () => {});
    const machines = [...copies, { name: stray }, { name: orphan }];
    const { sweepAccount } = sweepOver(world.store, countingTemporal('').workflows, machines, destroy);
    expect(await sweepAccount(account.id)).toEqual({ deleting: [stray], deleted: [], orphans: [orphan], problems: [] });
    expect(destroy.mock.calls).toMatchObject([[{ name: stray }]]);
  });
});
