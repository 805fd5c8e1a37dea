import { atEachCloud, clouds, lambda, machinesOf, offerAt, orderUntilUp, project, snapshot } from './harness';

const image = 'lab/trainer:v3';

test("each cloud's offers say how they run images, and a request with an image rents none that cannot", async () => {
  const withDocker = ['aws', 'azure', 'digitalocean', 'hyperstack', 'lambda_labs', 'verda'];
  await atEachCloud(async (cloud, agent) => {
    const { provider, instance_type } = offerAt(cloud);
    const { options } = await agent.call('sandbox.options', { provider, limit: 1000 });
    const { images, gpu } = options.find((offer) => offer.instance_type === instance_type);
    expect(images === 'per_job').toBe(withDocker.includes(provider) && gpu !== null);
    if (images !== null) return;
    const refusal = await agent.refused('sandbox.request', { public_key: agent.publicKey, ...offerAt(cloud), image });
    expect(refusal).toMatchObject({ code: 'unknown_offer', message: expect.stringContaining('can run an image') });
  });
});

test('a machine that is itself a container is made from the image, and runs no other', async () => {
  const { modal } = clouds;
  modal.realMachines = true;
  const agent = await project(modal);
  const { sandbox_uid, images } = await agent.rent({ ...offerAt(modal), image });
  expect(images).toBe('per_machine');
  expect(machinesOf(modal, sandbox_uid)[0].image.dockerfile).toMatch(`FROM ${image}`);
  expect(await agent.run(sandbox_uid, 'true', { image })).toMatchObject({ state: 'succeeded' });
  const refusal = await agent.refused('sandbox.run', { sandbox_uid, command: 'true', image: 'other' });
  expect(refusal.message).toContain('give image to sandbox.request');
});

test('RunPod and Vast.ai start the image of the request in place of their own', () =>
  atEachCloud(
    async (cloud, agent) => {
      cloud.realMachines = true;
      const { sandbox_uid, images } = await agent.rent({ ...offerAt(cloud), image });
      expect([images, machinesOf(cloud, sandbox_uid)[0].order.image]).toEqual(['per_machine', image]);
      expect(await agent.run(sandbox_uid, 'true', { image })).toMatchObject({ state: 'succeeded' });
    },
    { among: [clouds.runpod, clouds.vast] },
  ));

test("a registry's login must be a secret with a user and a password, and needs a machine with Docker", async () => {
  const agent = await project(lambda);
  await agent.operator.call('secret.set', { name: 'TOKEN', value: 'MARKER-no-user' });
  await agent.operator.call('secret.set', { name: 'LOGIN', value: 'me:MARKER-password' });
  const refuse = async (more) =>
    (await agent.refused('sandbox.request', { public_key: agent.publicKey, ...offerAt(lambda), image, ...more }))
      .message;
  expect(await refuse({ registry_secret: 'TOKEN' })).toContain('user:password');
  expect(await refuse({ registry_secret: 'MARKER_typed_by_mistake' })).toMatch(/^(?!.*MARKER).*secret.list/);
  expect(await refuse({ registry_secret: 'LOGIN', image: undefined })).toContain('Give image too');
  expect(await refuse({ registry_secret: 'LOGIN', ...offerAt(clouds.modal) })).toContain('an image that needs a login');
  const uid = await orderUntilUp(agent, lambda, { image, registry_secret: 'LOGIN' });
  expect(await snapshot(agent, uid)).toMatchObject({ image, images: 'per_job' });
});
