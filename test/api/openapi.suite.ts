import { createHash } from 'node:crypto';
import { createConfig, lintFromString } from '@redocly/openapi-core';
import Ajv from 'ajv/dist/2020';
import addFormats from 'ajv-formats';
import { MervClient } from '../../api/client';
import { createApp } from '../../api/http/app';
import { tools } from '../../api/tools';
import { Sealer } from '../../store/seal';
import { until } from '../support/until';
import { metrics, toolCall } from './support';

export function openApiSuite(shared) {
  let document;
  beforeAll(async () => {
    document = JSON.parse(await (await fetch(`${shared.world.url}/openapi.json`)).text());
  });

  // Redocly's library, which unlike its command has no telemetry and no update check.
  test('the document passes a linter', async () => {
    const rules = { 'info-license': 'off', 'info-license-strict': 'off', 'operation-4xx-response': 'off' } as const;
    const config = await createConfig({ extends: ['recommended-strict'], rules });
    const lint = async (source) =>
      (await lintFromString({ source: JSON.stringify(source), config })).map(
        ({ ruleId, message, location }) => `${ruleId} at ${location[0].pointer}: ${message}`,
      );
    expect(await lint(document)).toEqual([]);
    expect(await lint({ ...document, components: {} })).not.toEqual([]);
  });

  test('the document has every route', () => {
    const store = { sealer: new Sealer('any master key') };
    const { routes } = createApp({
      links: { base: shared.world.url },
      settings: { host: '127.0.0.1' },
      store,
    } as never);
    const served = routes
      .filter(({ method, path }) => method !== 'ALL' && path !== '/' && !path.startsWith('/console'))
      .flatMap(({ method, path }) =>
        path === '/v1/tools/:name'
          ? tools.map(({ name }) => `POST /v1/tools/${name}`)
          : `${method} ${path.replace(/:(\w+)/g, '{$1}')}`,
      );
    const documented = Object.entries(document.paths).flatMap(([path, item]) =>
      Object.keys(item).map((method) => `${method.toUpperCase()} ${path}`),
    );
    expect(documented.sort()).toEqual(served.sort());
  });

  test('real requests and replies match the document', async () => {
    const { world, owner } = shared;
    const ajv = addFormats(new Ajv({ strict: false })).addSchema(document, 'api');
    const expectValid = (pointer, value) => {
      ajv.validate({ $ref: `api${pointer}/content/application~1json/schema` }, value);
      expect([pointer, ajv.errors]).toEqual([pointer, null]);
    };
    async function send(method, url, { body = undefined, key = owner.key, status = 200 } = {}) {
      const headers = { authorization: `Bearer ${key}` };
      const response = await fetch(new URL(url, world.url), { method, headers, body });
      const text = await response.text();
      expect([url, response.status, text]).toEqual([url, status, text]);
      const { pathname } = new URL(response.url);
      const path = Object.keys(document.paths).find((each) =>
        new RegExp(`^${each.replace(/{\w+}/g, '[^/]+')}$`).test(pathname),
      );
      const operation = `#/paths/${encodeURIComponent(path.replaceAll('/', '~1'))}/${method}`;
      const { $ref, content } = document.paths[path][method].responses[status];
      const [type] = response.headers.get('content-type').split(';');
      if (!$ref) expect(Object.keys(content)).toContain(type);
      if (type !== 'application/json') return text;
      if (method === 'post' && status === 200) expectValid(`${operation}/requestBody`, JSON.parse(body));
      expectValid($ref ?? `${operation}/responses/${status}`, JSON.parse(text));
      return JSON.parse(text);
    }
    const call = (tool, input = {}, options = {}) =>
      send('post', `/v1/tools/${tool}`, { body: JSON.stringify(input), ...options });

    const { project_id, api_key } = await call('project.create', { name: 'documented' }, { key: world.adminKey });
    const admin = (tool, input = {}) => call(tool, { project_id, ...input }, { key: world.adminKey });
    const agent = (tool, input = {}, status = 200) => call(tool, input, { key: api_key, status });
    await admin('provider.configure', { provider: 'local', enabled: true });
    await admin('provider.verify', { provider: 'local' });
    await admin('project.update', { daily_limit_usd: 5 });
    await admin('key.revoke', { key_id: (await admin('key.create')).key_id });

    const experiment_id = 'e';
    const order = { public_key: owner.publicKey, experiment_id };
    await agent('sandbox.request', order);
    const { sandbox_uid } = await agent('sandbox.request', { ...order, instance_type: 'local' });
    await until(async () => (await agent('sandbox.get', { sandbox_uid, wait_seconds: 30 })).status === 'running');
    await agent('sandbox.attach', { sandbox_uid, experiment_id: 'second' });
    await agent('sandbox.extend', { sandbox_uid });
    const job = await agent('sandbox.run', {
      sandbox_uid,
      command: 'mkdir results; date | tee results/a',
      outputs: 'results',
    });
    expect(await send('get', job.wait_url)).toContain('status=finished exit_code=0');
    await send('get', `${job.wait_url}x`, { status: 410 });
    const { artifact_id } = await agent('sandbox.job', { job_id: job.job_id, stream: 'stdout' });
    await send('get', (await agent('artifact.get', { artifact_id })).download_url);
    await agent('artifact.upload', { path: 'a' });
    await agent('sandbox.write', { sandbox_uid, files: { b: 'b' } });
    await agent('sandbox.read', { sandbox_uid });
    await agent('artifact.get', { artifact_id, path: 'a' });
    for (const tool of ['artifact.list', 'experiment.list']) await agent(tool);

    const sha256 = createHash('sha256').update('a').digest('hex');
    const { run, object } = await agent('storage.submit', { path: 'a', kind: 'other', sha256, size_bytes: 1 });
    const [upload] = /http:[^']+/.exec(run);
    await send('post', upload, { body: JSON.stringify({ sha256: [sha256] }) });
    await send('put', upload, { body: 'a' });
    await send('put', upload, { body: 'a', status: 403 });
    await agent('storage.fetch', { object_id: object.id, path: 'b' });
    await agent('storage.object', { object_id: object.id, action: 'pin' });
    await agent('experiment.transition', { experiment_id, transition: 'complete' });
    await agent('experiment.get', { experiment_id });
    for (const tool of ['runs', 'terminal', 'pull_outputs', 'release']) await agent(`sandbox.${tool}`, { sandbox_uid });
    for (const tool of ['sandbox.options', 'sandbox.list', 'storage.find', 'spend.report']) await agent(tool);
    for (const tool of ['project.list', 'key.list', 'provider.list']) await admin(tool);
    await admin('sandbox.terminate', { sandbox_uid });
    await until(async () => (await agent('sandbox.get', { sandbox_uid, wait_seconds: 30 })).status === 'terminated');

    await agent('sandbox.list', { staus: 'running' }, 400);
    await call('sandbox.list', {}, { key: 'none', status: 401 });
    await agent('key.list', {}, 403);
    await agent('sandbox.job', { job_id: 'none' }, 404);
    await agent('sandbox.pull_outputs', { sandbox_uid }, 409);
    await send('post', '/mcp', { body: JSON.stringify(toolCall('sandbox_list', {})) });
    for (const path of ['/healthz', '/readyz', '/v1/tools', '/openapi.json']) await send('get', path);
    await send('get', '/metrics', { key: world.adminKey });
    await send('get', '/metrics', { status: 403 });
    await send('get', '/metrics', { key: 'none', status: 401 });
  });

  test('the client gives replies, and throws refusals', async () => {
    const { world, owner, sandbox_uid } = shared;
    const client = new MervClient({
      url: `${world.url}/`,
      apiKey: `${world.adminKey}\r\n`,
      projectId: owner.projectId,
    });
    expect((await client.call('sandbox.get', { sandbox_uid, project_id: undefined })).status).toBe('running');
    await expect(client.call('sandbox.job', { job_id: 'none' })).rejects.toMatchObject({
      name: 'Refusal',
      code: 'not_found',
    });
  });

  test('/metrics counts machines, money, jobs and calls', async () => {
    // Calls are counted by each gateway process, and another test may have restarted this one.
    await shared.owner.run(shared.sandbox_uid, 'true');
    expect(await metrics(shared.world)).toMatchObject({
      'merv_machines{provider="local",status="running"}': 1,
      merv_usd_per_hour: 2,
      merv_oldest_pending_deletion_seconds: 0,
      merv_store_up: 1,
      'merv_jobs{state="running",status="running"}': 1,
      'merv_call_seconds_count{tool="sandbox.run",outcome="ok"}': expect.any(Number),
    });
  });
}
