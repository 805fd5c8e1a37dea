import { once, setMaxListeners } from 'node:events';
import { mkdirSync, symlinkSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { LIMITS, MiB } from '../../contract/limits';
import { Caller } from '../support/agent';
import { until } from '../support/until';
import { metrics, rpc, surfaces, toolCall } from './support';

const over = (bytes: number) => 'x'.repeat(bytes + 1);
const nested = (depth: number) => (depth ? { a: nested(depth - 1) } : 1);

export function limitsSuite(shared) {
  test.each(Object.entries(surfaces))('over %s, what is past a size is too_large', async (_, send) => {
    const { world, owner, sandbox_uid } = shared;
    const experiment = { experiment_id: 'e', transition: 'retry_running' };
    const object = { path: 'a', kind: 'other', sha256: 'a'.repeat(64) };
    const cases: [string, object, unknown][] = [
      ['sandbox.run', { sandbox_uid, command: over(LIMITS.bodyBytes) }, LIMITS.bodyBytes],
      ['sandbox.run', { sandbox_uid, command: over(LIMITS.commandBytes) }, LIMITS.commandBytes],
      ['sandbox.run', { sandbox_uid, command: 'true', env: { A: over(LIMITS.envBytes) } }, LIMITS.envBytes],
      ['sandbox.pull_outputs', { sandbox_uid, paths: [...over(LIMITS.pathsPerCall)] }, LIMITS.pathsPerCall],
      ['experiment.transition', { ...experiment, evidence: nested(LIMITS.jsonDepth) }, LIMITS.jsonDepth],
      ['experiment.transition', { ...experiment, evidence: over(LIMITS.evidenceBytes) }, LIMITS.evidenceBytes],
      ['storage.submit', { ...object, size_bytes: LIMITS.objectBytes + 1 }, '50 GiB'],
    ];
    for (const [tool, input, limit] of cases) {
      const { error } = await send(world.url, owner.key, tool, input);
      expect(error).toMatchObject({ code: 'too_large', message: expect.stringContaining(String(limit)) });
    }
  });

  test('a name that is taken from a path has the limit of any other', async () => {
    const longest = '模'.repeat(LIMITS.nameLength);
    const object = { kind: 'other', sha256: 'a'.repeat(64), size_bytes: 1 };
    for (const [tool, input] of Object.entries({ 'artifact.upload': {}, 'storage.submit': object })) {
      const refusal = await shared.owner.refused(tool, { ...input, path: `a/${longest}x` });
      expect(refusal).toMatchObject({ code: 'invalid_input', details: { field: 'path' } });
      expect((await shared.owner.call(tool, { ...input, path: `a/${longest}` })).run).toContain(longest);
    }
    const named = await shared.owner.call('storage.submit', { ...object, path: `${longest}x`, name: 'short' });
    expect(named.object.name).toBe('short');
  });

  test('a project has only so many secrets, of only such a size', async () => {
    const { operator } = await shared.world.agent();
    const set = async (name, value = 'value') => (await operator.post('secret.set', { name, value })).status;
    for (let i = 0; i < LIMITS.secretsPerProject; i++) await set(`S${i}`);
    expect([await set('MORE'), await set('S0', over(LIMITS.secretBytes)), await set('S0')]).toEqual([413, 413, 200]);
  });

  test('a pull that meets too many links, or must skip too many, is too_large', async () => {
    const { world, owner, sandbox_uid } = shared;
    const workspace = join(world.machineDir(sandbox_uid), 'disk/workspace');
    for (const [folder, limit] of Object.entries({ links: LIMITS.linksPerCall, skipped: LIMITS.skippedPerCall })) {
      mkdirSync(join(workspace, folder));
      for (let i = 0; i <= limit; i++) symlinkSync('nowhere', join(workspace, folder, String(i)));
      const refusal = await owner.refused('sandbox.pull_outputs', { sandbox_uid, paths: [folder] });
      expect(refusal).toMatchObject({ code: 'too_large', message: expect.stringContaining(String(limit)) });
    }
  });

  test('an MCP batch has at most 100 messages', async () => {
    const pings = (length) => Array.from({ length }, (_, id) => ({ jsonrpc: '2.0', id, method: 'ping' }));
    expect((await rpc(shared.world.url, shared.owner.key, pings(100))).body).toHaveLength(100);
    expect((await rpc(shared.world.url, shared.owner.key, pings(101))).body.error.code).toBe(-32600);
  });

  test('1 GiB of bodies that are too large leaves memory flat', async () => {
    const { world, owner } = shared;
    const resident = async () => (await metrics(world)).process_resident_memory_bytes;
    const [before, chunk] = [await resident(), Buffer.alloc(MiB, ' ')];
    for (let i = 0; i < 4; i++) {
      const headers = { authorization: `Bearer ${owner.key}` };
      const sending = request(`${world.url}/v1/tools/sandbox.list`, { method: 'POST', headers });
      // A slow host may not have sent it all when the gateway closes the connection.
      await pipeline(Array(256).fill(chunk), sending).catch(() => {});
      expect((await resident()) - before).toBeLessThan(128 * MiB);
      sending.on('error', () => {}).destroy();
    }
    expect((await owner.call('sandbox.list')).sandboxes).toHaveLength(1);
  });

  test('nesting that would overflow a stack is too_large', async () => {
    const deep = `${'['.repeat(500_000)}${']'.repeat(500_000)}`;
    const message = JSON.stringify(toolCall('sandbox_list', { status: 'DEEP' })).replace('"DEEP"', deep);
    const { body } = await rpc(shared.world.url, shared.owner.key, message);
    expect(body.result.structuredContent.error.code).toBe('too_large');
  });

  test('a body that is too large is refused before it ends, whether or not it gives its length', async () => {
    const { world, owner } = shared;
    const [upload] = /http:[^']+/.exec((await owner.call('artifact.upload', { path: 'big' })).run);
    const tool = `${world.url}/v1/tools/sandbox.list`;
    for (const [method, url, length, sent] of [
      ['POST', tool, { 'content-length': 2 ** 40 }, '{'],
      ['POST', tool, {}, over(LIMITS.bodyBytes)],
      ['PUT', upload, { 'content-length': LIMITS.uploadBytes + 1 }, 'x'],
    ] as const) {
      const sending = request(url, { method, headers: { authorization: `Bearer ${owner.key}`, ...length } });
      sending.on('error', () => {}).write(sent);
      const [response] = await once(sending, 'response');
      expect([response.statusCode, await json(response)]).toMatchObject([413, { error: { code: 'too_large' } }]);
      sending.destroy();
    }
  });

  test('a key that floods is refused, but can still extend, cancel and release, and another key is served', async () => {
    const { world, owner, job } = shared;
    const other = await world.agent();
    const { sandbox_uid } = await other.rent();
    const { api_key } = await owner.operator.call('key.create');
    const own = { sandbox_uid: (await owner.rent()).sandbox_uid };
    const { job_id } = await owner.call('sandbox.run', { ...own, command: 'sleep 600' });
    const ending = new AbortController();
    const { signal } = ending;
    setMaxListeners(0, signal);
    // Waits, so that a host too slow to pass the rate still meets the limit on held calls.
    const batch = Array.from({ length: 100 }, (_, id) =>
      toolCall('sandbox_job', { job_id: job.job_id, wait_seconds: 30 }, id),
    );
    const sent = [];
    const flood = async () => {
      for (let i = 0; i < 4; i++) sent.push(rpc(world.url, api_key, batch, { signal }).catch(() => {}));
      const headers = { authorization: `Bearer ${api_key}` };
      const response = await fetch(`${world.url}/v1/tools/sandbox.list`, { method: 'POST', headers });
      expect([response.status, response.headers.get('retry-after'), await response.json()]).toMatchObject([
        429,
        '1',
        { error: { code: 'rate_limited' } },
      ]);
    };
    try {
      await until(flood);
      const [released] = await Promise.all([other.release(sandbox_uid), until(flood)]);
      expect(released.end_reason).toBe('released');
      expect((await metrics(world)).merv_held_calls).toBeLessThanOrEqual(LIMITS.heldCalls);

      const flooder = new Caller(world.url, api_key);
      for (const [tool, input] of [
        ['sandbox.extend', own],
        ['sandbox.job', { job_id, cancel: 'true' }],
        ['sandbox.release', own],
        ['sandbox.release', { ...own, confirm_retained: true }],
      ] as const) {
        await until(flood);
        await flooder.call(tool, input);
      }
      expect(await owner.waitFor(own.sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'released' });
    } finally {
      ending.abort();
      await Promise.all(sent);
    }
    await until(async () => (await metrics(world)).merv_held_calls === 0);
    await until(async () => !(await surfaces.HTTP(world.url, api_key, 'sandbox.list', {})).error);
    expect(world.logs().match(/^\(node:.*/gm)).toBeNull();
  });
}
