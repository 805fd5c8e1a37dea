import { createHash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { PUBLISHED } from '../../api/dispatch/schemas';
import { until } from '../support/until';
import { metrics, surfaces } from './support';

const agentTools = PUBLISHED.filter(({ access }) => access === 'agent');
const adminTools = PUBLISHED.filter(({ access }) => access === 'admin');

/** Names that each project has for itself. Another's is simply a new name. */
const PER_PROJECT = ['experiment_id', 'name'];

export function isolationSuite(shared) {
  let other;
  let otherObject;
  let revoked;
  /** The owner's real ids, by the field that takes them. */
  let owned;
  let before;
  /** Another suite may have made calls fail on purpose. */
  let earlierFailures;
  const countFailures = () => shared.world.logs().split('a call failed').length - 1;

  const stateOfOwner = async () => {
    const { owner, job } = shared;
    const { sandboxes } = await owner.call('sandbox.list');
    return {
      machines: sandboxes.map(({ status, expires_at, active_experiment_ids }) => [
        status,
        expires_at,
        active_experiment_ids,
      ]),
      jobs: (await owner.call('sandbox.runs', { sandbox_uid: job.sandbox_uid })).runs.map(({ id, status }) => [
        id,
        status,
      ]),
      objects: await owner.call('storage.find'),
      experiment: (await owner.call('experiment.get', { experiment_id: owned.experiment_id })).events,
      keys: await owner.operator.call('key.list'),
    };
  };

  beforeAll(async () => {
    const { world, owner, sandbox_uid, job } = shared;
    other = await world.agent();
    revoked = await owner.operator.call('key.create');
    await owner.operator.call('key.revoke', { key_id: revoked.key_id });
    const sha256 = createHash('sha256').update('a').digest('hex');
    const file = { path: 'MARKER-file', kind: 'other', sha256, size_bytes: 1 };
    const { run, object } = await other.call('storage.submit', { ...file, path: 'own' });
    await fetch(/http:[^']+/.exec(run)[0], { method: 'PUT', body: 'a' });
    otherObject = object.id;
    // It is in a project of its own, so that the owner keeps to one machine.
    const submitter = await world.agent();
    const { task_id } = await submitter.call('task.submit', {
      provider: 'local',
      command: 'true',
      name: 'MARKER-task',
    });
    owned = {
      sandbox_uid,
      task_id,
      job_id: job.job_id,
      artifact_id: (await owner.call('artifact.upload', { path: 'MARKER-artifact' })).artifact_id,
      object_id: (await owner.call('storage.submit', file)).object.id,
      key_id: (await owner.operator.call('key.create')).key_id,
      experiment_id: 'MARKER-experiment',
      name: 'MARKER-file',
    };
    before = await stateOfOwner();
    earlierFailures = countFailures();
  });

  /** Valid arguments made from the tool's schema: the required ones alone, then with each of the owner's ids. */
  function attempts({ input_schema: { properties, required = [] } }) {
    const samples = {
      ...owned,
      public_key: other.publicKey,
      transition: 'complete',
      action: 'delete',
      files: { a: 'b' },
    };
    const sample = (name) =>
      samples[name] ?? properties[name].enum?.[0] ?? (properties[name].type === 'string' ? 'x' : 1);
    const least = Object.fromEntries(required.map((name) => [name, sample(name)]));
    const named = Object.keys(properties).filter((name) => name in owned && !required.includes(name));
    // One's own object, onto another's machine.
    const own = (name) => name === 'sandbox_uid' && named.includes('object_id') && { object_id: otherObject };
    return [least, ...named.map((name) => ({ ...least, ...own(name), [name]: owned[name] }))];
  }

  const namesAnId = (input) => Object.keys(input).some((name) => name in owned && !PER_PROJECT.includes(name));

  function expectNothingOfOwner(tool, input, reply) {
    const sent = Object.values<string>(input).filter((value) => typeof value === 'string' && value.length > 1);
    const unsent = sent.reduce((text, value) => text.replaceAll(value, ''), JSON.stringify(reply));
    const shown = [...Object.values(owned), shared.owner.projectId, 'MARKER'].filter((id) => unsent.includes(id));
    expect({ tool: tool.name, input, shown }).toEqual({ tool: tool.name, input, shown: [] });
    // A list may take an id as a filter, and be empty.
    if (namesAnId(input) && (reply.error || !('next_page' in reply)))
      expect([tool.name, input, reply.error?.code]).toEqual([tool.name, input, 'not_found']);
  }

  test('every kind of id that a tool takes is tried below', () => {
    const fields = PUBLISHED.flatMap(({ input_schema }) => Object.keys(input_schema.properties));
    expect(fields.filter((name) => /(^|_)u?ids?$/.test(name) && name !== 'project_id' && !(name in owned))).toEqual([]);
  });

  describe.each(Object.entries(surfaces))('over %s', (_, send) => {
    async function expectAll(tools, key, more, code) {
      for (const tool of tools) {
        const { error } = await send(shared.world.url, key, tool.name, { ...attempts(tool).at(-1), ...more });
        expect([tool.name, error?.code]).toEqual([tool.name, code]);
      }
    }

    test('no key, an unknown key and a revoked key reach no tool', async () => {
      for (const key of [undefined, `${shared.owner.key}x`, revoked.api_key])
        await expectAll(PUBLISHED, key, {}, 'unauthenticated');
    });

    test("an agent key reaches no operator's tool, and cannot name another project", async () => {
      const { key, projectId: project_id } = shared.owner;
      await expectAll(adminTools, key, { project_id }, 'forbidden');
      await expectAll(agentTools, other.key, { project_id }, 'forbidden');
    });

    test("another project's real ids are not found, and its names mean nothing", async () => {
      const { url, adminKey } = shared.world;
      // A list rightly shows what the other project has itself made under the owner's names, so a third one lists.
      const third = await shared.world.agent();
      for (const tool of agentTools) {
        const { key } = tool.name.endsWith('.list') ? third : other;
        for (const input of attempts(tool)) expectNothingOfOwner(tool, input, await send(url, key, tool.name, input));
      }
      for (const tool of adminTools)
        for (const input of attempts(tool).filter(namesAnId))
          expectNothingOfOwner(
            tool,
            input,
            await send(url, adminKey, tool.name, { ...input, project_id: other.projectId }),
          );
      expect(await stateOfOwner()).toEqual(before);
      expect(countFailures()).toBe(earlierFailures);
    });
  });

  test('two projects that use one request id at once each get their own answer', async () => {
    const { world, owner, job } = shared;
    const waiting = surfaces.MCP(world.url, owner.key, 'sandbox_job', { job_id: job.job_id, wait_seconds: 1 });
    const agents = Array.from({ length: 40 }, (_, index) => (index % 2 ? owner : other));
    const lists = await Promise.all(agents.map(({ key }) => surfaces.MCP(world.url, key, 'sandbox_list', {})));
    expect(lists.map(({ sandboxes }) => sandboxes.length)).toEqual(agents.map((agent) => Number(agent === owner)));
    expect((await waiting).job_id).toBe(job.job_id);
  });

  test('200 waits that their callers abandon leave nothing behind', async () => {
    const { world, owner, job } = shared;
    const TIMERS = 'nodejs_active_resources{type="Timeout"}';
    const start = await metrics(world);
    const leaving = new AbortController();
    const { signal } = leaving;
    setMaxListeners(0, signal);
    const input = { job_id: job.job_id, wait_seconds: 30 };
    const ways = [
      () => surfaces.HTTP(world.url, owner.key, 'sandbox.job', input, signal),
      () => surfaces.MCP(world.url, owner.key, 'sandbox_job', input, signal),
      async () => (await fetch(job.wait_url, { signal })).text(),
    ];
    const waits = Promise.allSettled(Array.from({ length: 200 }, (_, index) => ways[index % 3]()));
    await until(async () => (await metrics(world)).merv_held_calls === 200);
    leaving.abort();
    await waits;
    // Sooner than the waits would have ended by themselves.
    await until(async () => {
      const now = await metrics(world);
      expect(now.merv_held_calls).toBe(0);
      expect(now[TIMERS] ?? 0).toBeLessThan((start[TIMERS] ?? 0) + 20);
    }, 20_000);
    expect(await stateOfOwner()).toEqual(before);
    expect(world.logs()).not.toMatch(/MARKER|MaxListeners/);
    expect(countFailures()).toBe(earlierFailures);
  });
}
