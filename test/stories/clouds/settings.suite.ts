import { atEachCloud, chosen, clouds, ended, lambda, orderUntilUp, project, release, world } from './harness';

/** Modal's credentials come from the environment. */
const among = chosen.filter((cloud) => cloud !== clouds.modal);
const stateOf = async ({ operator }, provider) => (await operator.call('provider.list', { provider })).providers[0];

describe("a project's cloud settings", () => {
  test('credentials work with the spaces and line ends that pasting adds, and are never returned', () =>
    atEachCloud(
      async (cloud, { operator }) => {
        const { provider } = cloud;
        const pasted = Object.entries(cloud.credentials('main+2')).map(([name, value]) => [name, ` \t${value} \r\n`]);
        const reply = await operator.call('provider.configure', { provider, credentials: Object.fromEntries(pasted) });
        expect(reply).toMatchObject({ provider, configured: true, enabled: true, daily_limit_usd: 100 });
        cloud.revoked.add('main');
        expect(await operator.call('provider.verify', { provider })).toMatchObject({ ok: true });
        expect(JSON.stringify([reply, await operator.call('provider.list')])).not.toMatch(/MARKER|PRIVATE KEY/);
      },
      { among },
    ));

  test('wrong credentials are refused with the reason, change nothing and are not repeated', () =>
    atEachCloud(
      async (cloud, agent) => {
        const { provider } = cloud;
        const before = await stateOf(agent, provider);
        const wrong = { provider, credentials: cloud.credentials('wrong'), daily_limit_usd: 5 };
        const error = await agent.operator.refused('provider.configure', wrong);
        expect(error).toMatchObject({ code: 'invalid_input', message: expect.stringContaining(before.title) });
        expect(JSON.stringify(error)).not.toMatch(/MARKER|PRIVATE KEY/);
        expect(await stateOf(agent, provider)).toEqual(before);
        expect(await agent.operator.call('provider.verify', { provider })).toMatchObject({ ok: true });
      },
      { among },
    ));

  test('an outage at verify is not taken for wrong credentials', async () => {
    const { operator } = await project(lambda);
    lambda.fail('all', '500');
    const error = await operator.refused('provider.configure', { provider: 'lambda', enabled: true });
    expect(error.code).toBe('unavailable');
    expect(await operator.call('provider.verify', { provider: 'lambda' })).toMatchObject({ ok: false });
  });

  test('a GCP key file works pasted whole, as text or as an object', async () => {
    const { operator } = await project(lambda);
    const text = clouds.gcp.credentials().service_account_json;
    for (const credentials of [
      text.replaceAll('\n', '\r\n'),
      JSON.parse(text),
      { service_account_json: JSON.parse(text) },
    ]) {
      await operator.call('provider.configure', { provider: 'gcp', clear: 'credentials' });
      const reply = await operator.call('provider.configure', { provider: 'gcp', credentials, enabled: true });
      expect(reply).toMatchObject({ enabled: true, verified_at: expect.any(String) });
    }
  });

  test('a provider is known by its aliases, and a misspelt name or field gets the nearest', async () => {
    const agent = await project(lambda);
    const typed = [' Lambda ', 'Lambda Labs', 'thunder', 'DataCrunch', 'EC2', 'gce', 'voltage-park'];
    const names = await Promise.all(typed.map(async (name) => (await stateOf(agent, name)).provider));
    expect(names).toEqual(['lambda_labs', 'lambda_labs', 'thunder_compute', 'verda', 'aws', 'gcp', 'voltage_park']);

    const refused = async (input) => (await agent.operator.refused('provider.configure', input)).message;
    expect(await refused({ provider: 'hyperstak' })).toMatch(/Did you mean hyperstack/);
    expect(await refused({ provider: 'lambda', credentials: { apikey: 'MARKER' } })).toMatch(/Did you mean api_key/);
    expect(await refused({ provider: 'verda', enabled: true })).toMatch(/client_id, client_secret/);
    expect(await refused({ provider: 'modal', credentials: clouds.modal.credentials() })).toMatch(
      /MERV_MODAL_TOKEN_ID/,
    );
    expect((await agent.refused('provider.list')).code).toBe('forbidden');
  });

  test('only clear removes a limit, a setting or the credentials, and a machine outlives them', async () => {
    const agent = await project(lambda);
    const configure = (input) => agent.operator.call('provider.configure', { provider: 'lambda', ...input });
    const uid = await orderUntilUp(agent, lambda);
    expect(await configure({ daily_limit_usd: 0, settings: { ssh_user: 'admin' } })).toMatchObject({
      daily_limit_usd: 0,
      settings: { ssh_user: 'admin', ssh_port: lambda.sshPort },
    });
    expect(await configure({ daily_limit_usd: null })).toMatchObject({ daily_limit_usd: 0 });
    expect(await configure({ clear: ['daily_limit_usd', 'SSH_USER'] })).toMatchObject({
      daily_limit_usd: null,
      settings: { ssh_user: 'ubuntu', ssh_port: lambda.sshPort },
    });
    expect(await configure({ clear: 'credentials' })).toMatchObject({ configured: false, enabled: false });
    expect((await agent.call('sandbox.options', { provider: 'lambda' })).hint).toMatch(/not enabled lambda_labs/);
    await release(agent, uid);
    await ended(agent, lambda, uid);
  });

  test('a rotated key finishes a deletion of which only a part is left', async () => {
    const agent = await project(lambda, { credentials: lambda.credentials('main+1') });
    const uid = await orderUntilUp(agent, lambda);
    await agent.operator.call('provider.configure', { provider: 'lambda', credentials: lambda.credentials('main+2') });
    lambda.revoked.add('main+1');
    // The cloud has deleted the machine and forgotten it. Its key remains.
    await lambda.remove(lambda.machines.pop());
    await release(agent, uid);
    await ended(agent, lambda, uid);
  });

  test("one project's credentials serve no other, and Modal is on for all until one turns it off", async () => {
    await project(lambda);
    const { project_id } = await world.admin.call('project.create', { name: 'bare' });
    const enabled = async () =>
      (await world.admin.call('provider.list', { project_id })).providers.filter((each) => each.enabled);
    expect(await enabled()).toMatchObject([{ provider: 'modal', daily_limit_usd: 100 }]);
    await world.admin.call('provider.configure', { project_id, provider: 'modal', enabled: false });
    expect(await enabled()).toEqual([]);
    expect(await world.admin.call('sandbox.options', { project_id })).toMatchObject({ total: 0, errors: [] });
  });
});
