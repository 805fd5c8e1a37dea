import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { until } from '../support/until';
import { surfaces } from './support';

/** The cloud's key is `MARKER-secret-main`. */
const [ENV, SECRET] = ['MARKER-secret-env', 'MARKER-secret-stored'];

export function secretsSuite(shared) {
  const replies = [];
  let agent;
  let job;

  beforeAll(async () => {
    const { world, cloud, owner, sandbox_uid } = shared;
    agent = await world.agent({ cloud });
    const ask = async (caller, tool, input) => {
      const { body } = await caller.post(tool, input);
      replies.push(body);
      return body;
    };
    const { provider } = cloud;

    cloud.fail('create', 'echo');
    const order = { public_key: agent.publicKey, provider, instance_type: cloud.offer.instance_type };
    const failed = await agent.waitFor((await ask(agent, 'sandbox.request', order)).sandbox_uid, 'terminated');
    expect(failed).toMatchObject({ end_reason: 'provision_failed', detail: expect.stringContaining('Bad request') });
    replies.push(failed);
    cloud.fail('all', 'echo');
    expect((await ask(agent.operator, 'provider.verify', { provider })).message).toContain('Bad request');
    await ask(agent.operator, 'provider.configure', { provider, credentials: cloud.credentials('b'), enabled: true });
    cloud.recover();

    await ask(owner.operator, 'secret.set', { name: 'STORED', value: SECRET });
    const run = { sandbox_uid, command: 'echo "$STORED" $(printf %s "$GIVEN" | wc -c)', secrets: ['STORED'] };
    job = await owner.run(sandbox_uid, run.command, { ...run, env: { GIVEN: ENV } });
    expect(job).toMatchObject({ state: 'succeeded', stdout_tail: expect.stringMatching(` ${ENV.length}\n$`) });
    replies.push(job);
    for (const mistake of [{ env: ENV }, { env: { GIVEN: [ENV] } }, { secrets: [SECRET] }, { timeout_seconds: ENV }])
      for (const send of Object.values(surfaces))
        replies.push(await send(world.url, owner.key, 'sandbox.run', { ...run, ...mistake }));
    for (const { operator } of [agent, owner])
      for (const tool of ['provider.list', 'secret.list', 'audit.list', 'sandbox.list', 'key.list', 'project.list'])
        await ask(operator, tool, {});
    await ask(owner, 'sandbox.terminal', { sandbox_uid });
  });

  test('no key or secret is in a reply, a history, a log or the database, although the cloud echoes it', async () => {
    const { world, owner } = shared;
    const files = readdirSync(world.dataDir).filter((name) => /\.(db|sqlite)(-wal)?$/.test(name));
    const places = {
      replies: JSON.stringify(replies),
      histories: await world.histories(),
      logs: world.logs(),
      databases: files.map((name) => readFileSync(join(world.dataDir, name), 'latin1')).join(),
    };
    expect(places.databases).toContain('CREATE TABLE leases');
    const secrets = ['MARKER-secret', owner.key, agent.key, world.adminKey];
    for (const [place, text] of Object.entries(places))
      expect([place, [job.job_id, ...secrets].filter((each) => text.includes(each))]).toEqual([place, [job.job_id]]);
  });

  test('logs are JSON lines with the ids of machine and job, and the audit says who did what', async () => {
    const { world, owner, sandbox_uid } = shared;
    const call = { tool: 'sandbox.run', outcome: 'ok', project_id: owner.projectId, sandbox_uid, job_id: job.job_id };
    await until(() => {
      const lines = JSON.parse(`[${world.logs().trim().replaceAll('\n', ',')}]`);
      expect(lines).toContainEqual(expect.objectContaining({ msg: 'call', ...call }));
      expect(lines).toContainEqual(expect.objectContaining({ msg: 'job ended', sandbox_uid, job_id: job.job_id }));
    });
    const { keys } = await owner.operator.call('key.list');
    const { entries } = await owner.operator.call('audit.list');
    expect(keys.map(({ key_id }) => key_id)).toContain(entries.find(({ job_id }) => job_id === job.job_id).caller);
    expect(entries).toContainEqual(expect.objectContaining({ caller: 'admin', tool: 'secret.set', subject: 'STORED' }));
  });
}
