import { clouds, project, reach } from './harness';

test('a request that may take any offer waits for a slow image build, and does not give Modal up', async () => {
  const { modal } = clouds;
  const agent = await project(modal);
  await agent.operator.call('provider.configure', { provider: 'modal', settings: { image: 'slow-to-build:1' } });
  let finishBuild;
  modal.build = new Promise((resolve) => {
    finishBuild = resolve;
  });
  try {
    const { sandbox_uid } = await agent.request({ select: 'cheapest', instance_type: undefined, gpu: 'L4' });
    const waiting = await reach(agent, sandbox_uid, { detail: expect.stringContaining('still being built') });
    expect(waiting).toMatchObject({ status: 'provisioning', phase: 'ordering', preemptible: true });
    finishBuild();
    const { attempts } = await reach(agent, sandbox_uid, { phase: 'setting_up' });
    expect(attempts).toMatchObject([{ provider: 'modal', instance_type: 'L4', outcome: 'ordered' }]);
  } finally {
    finishBuild();
  }
});
