import { bootActivities } from '../../../activities/cloud/boot';
import { CloudMachine } from '../../../activities/cloud/cloud-machine';
import { giveUpOrder } from '../../../workflows/lease/search';

jest.mock('@temporalio/activity', () => ({
  ...jest.requireActual('@temporalio/activity'),
  activityInfo: () => ({ attempt: 4 }),
}));

/** A spot lease whose cloud always gives this answer. */
function spotLease(status: string, found: object) {
  const order = { name: 'merv-1', id: '1', outcome: 'seen', lag_until: 0 };
  const machine = status === 'running' ? { workdir: '/workspace' } : undefined;
  const lease = { id: 'sbx_1', state: { status, order, machine, plan: {}, offer: { market: 'spot' } } };
  const deps = {
    keys: { service: () => ({ publicKey: 'key' }) },
    store: { leases: { get: async () => lease }, accounts: { open: async () => ({}) } },
    clouds: { connect: () => ({ inspect: async () => ({ id: '1', ...found }) }) },
  };
  return { lease, order, deps } as Record<'lease' | 'order' | 'deps', never>;
}

test.each([
  [{ mayResume: true }, 'stopped'],
  [{}, 'ended'],
])('a running spot machine that its cloud shows as stopped with %j counts as %s', async (more, state) => {
  const { deps, lease } = spotLease('running', { state: 'stopped', ...more });
  expect(await new CloudMachine(deps, lease).inspect()).toMatchObject({ state });
});

test.each(['stopped', 'ended', 'gone'])(
  'a spot machine that is taken back as it boots (%s) is preempted',
  async (state) => {
    const { deps, lease, order } = spotLease('provisioning', { state, preempted: true });
    const { awaitAddress, bootstrapMachine, recountGpus } = bootActivities(deps);
    const unfit = { outcome: 'unfit', preempted: true };
    expect(await bootstrapMachine('sbx_1', order, {} as never)).toMatchObject(unfit);
    expect(await recountGpus('sbx_1', order, '/workspace')).toMatchObject(unfit);

    const end = jest.fn();
    giveUpOrder({ ...(lease as object), isLive: true, end } as never, (await awaitAddress('sbx_1', order)) as never);
    expect(end.mock.calls[0][0]).toBe('preempted');
  },
);
