import { once } from 'node:events';
import { mkdtempSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import {
  Client as CurrentClient,
  StreamableHTTPClientTransport as CurrentHttpTransport,
} from '@modelcontextprotocol/client';
import { StdioClientTransport as CurrentStdioTransport } from '@modelcontextprotocol/client/stdio';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { tools } from '../../api/tools';
import { quote } from '../../machine/shell';
import { sh } from '../support/agent';
import { freePort } from '../support/ports';
import { until } from '../support/until';
import { MAIN } from '../support/world';
import { expectToConform, relayToBridge, relayToGateway } from './mcp/conformance';
import { metrics, rpc, surfaces, toolCall } from './support';

/** The others need resources, prompts, logging, sessions, or the suite's own sample tools. */
const SCENARIOS = {
  '2025-11-25': {
    anyTransport: ['server-initialize', 'ping', 'tools-list', 'tools-call-error'],
    httpOnly: ['dns-rebinding-protection'],
  },
  '2026-07-28': {
    anyTransport: ['tools-list', 'tools-call-error', 'caching'],
    httpOnly: ['server-stateless', 'http-header-validation', 'dns-rebinding-protection'],
  },
};

const namesOf = (list) => list.map(({ name }) => name.replace('.', '_'));
const agentTools = namesOf(tools.filter(({ access }) => access === 'agent'));

const overHttp = (url, key) =>
  new StreamableHTTPClientTransport(new URL(`${url}/mcp`), {
    requestInit: { headers: { authorization: `Bearer ${key}` } },
  });
const overStdio = (url, key) =>
  new StdioClientTransport({
    command: process.execPath,
    args: [MAIN, 'mcp'],
    env: { MERV_URL: url, MERV_API_KEY: key },
  });

export function mcpSuite(shared) {
  const clients: Client[] = [];
  afterAll(() => Promise.all(clients.map((client) => client.close())));

  async function open(transport) {
    const client = new Client({ name: 'test', version: '1' });
    clients.push(client);
    await client.connect(transport);
    const call = async (name, input = {}) => {
      const { content, structuredContent } = await client.callTool({ name, arguments: input });
      const text = JSON.parse(content[0].text);
      expect(structuredContent).toMatchObject(text);
      return text;
    };
    /** Follows `next` while the status is `passing`. */
    const follow = async (first, passing) => {
      let reply = first;
      while (reply.status === passing) {
        expect(agentTools).toContain(reply.next.tool);
        reply = await call(reply.next.tool, reply.next.arguments);
      }
      return reply;
    };
    return { client, call, follow };
  }

  test('it needs no initialize, takes both spellings, and lists what the key may call', async () => {
    const { world, owner } = shared;
    const list = async (key, headers) =>
      (await rpc(world.url, key, { jsonrpc: '2.0', id: 'a', method: 'tools/list' }, { headers })).body.result.tools;
    const own = await list(owner.key, { accept: 'application/json' });
    expect(namesOf(own)).toEqual(agentTools);
    expect(JSON.stringify(own)).not.toContain('project_id');
    expect(namesOf(await list(world.adminKey, { accept: 'text/event-stream' }))).toEqual(namesOf(tools));
    for (const name of ['sandbox.list', 'sandbox_list'])
      expect((await surfaces.MCP(world.url, owner.key, name, null)).sandboxes).toContainEqual(
        expect.objectContaining({ sandbox_uid: shared.sandbox_uid }),
      );
    expect((await surfaces.MCP(world.url, owner.key, 'sandbox_lst', {})).error).toMatchObject({
      code: 'not_found',
      message: expect.stringContaining('sandbox_list?'),
      details: { nearest: 'sandbox_list' },
    });
  });

  test("what is not a call gets the protocol's own answer", async () => {
    const send = (message, init = {}) => rpc(shared.world.url, shared.owner.key, message, init);
    const ping = { jsonrpc: '2.0', id: 1, method: 'ping' };
    expect(await send('{"MARKER')).toEqual({
      status: 400,
      body: { jsonrpc: '2.0', id: null, error: { code: -32700, message: 'The body is not JSON.' } },
    });
    expect((await send('null')).status).toBe(400);
    expect((await send({ jsonrpc: '2.0', method: 'notifications/initialized' })).status).toBe(202);
    expect((await send({ ...ping, method: 'resources/list' })).body.error.code).toBe(-32601);
    expect((await send(undefined, { method: 'GET' })).status).toBe(405);
    expect((await send(ping, { headers: { origin: 'https://other.example' } })).status).toBe(403);
    expect((await send(ping, { headers: { origin: 'vscode-file://vscode-app' } })).status).toBe(200);
  });

  test.each(Object.keys(SCENARIOS))(
    'revision %s passes the official conformance suite over HTTP and stdio',
    async (revision) => {
      const { world, owner } = shared;
      const { anyTransport, httpOnly } = SCENARIOS[revision];
      await Promise.all([
        expectToConform(relayToGateway(world.url, owner.key), revision, [...anyTransport, ...httpOnly], world.dir),
        expectToConform(relayToBridge(world.url, owner.key), revision, anyTransport, world.dir),
      ]);
    },
  );

  test.each(['HTTP', 'stdio'])(
    'a client that speaks only 2026-07-28 lists and calls the tools over %s',
    async (way) => {
      const { world, owner, sandbox_uid } = shared;
      const client = new CurrentClient(
        { name: 'test', version: '1' },
        { versionNegotiation: { mode: { pin: '2026-07-28' } } },
      );
      const requestInit = { headers: { authorization: `Bearer ${owner.key}` } };
      const env = { MERV_URL: world.url, MERV_API_KEY: owner.key };
      await client.connect(
        way === 'HTTP'
          ? new CurrentHttpTransport(new URL(`${world.url}/mcp`), { requestInit })
          : new CurrentStdioTransport({ command: process.execPath, args: [MAIN, 'mcp'], env }),
      );
      try {
        expect(client.getNegotiatedProtocolVersion()).toBe('2026-07-28');
        expect(client.getInstructions()).toContain('sandbox_release');
        expect(namesOf((await client.listTools()).tools)).toEqual(agentTools);
        const found = await client.callTool({ name: 'sandbox_get', arguments: { sandbox_uid, wait_seconds: '1' } });
        expect(found.structuredContent).toMatchObject({ sandbox_uid, status: 'running' });
        const refused = await client.callTool({ name: 'project_list', arguments: {} });
        expect(refused).toMatchObject({ isError: true, structuredContent: { error: { code: 'forbidden' } } });
      } finally {
        await client.close();
      }
    },
  );

  test('the bridge starts with no gateway, says how to get one, and answers a pipe before it exits', async () => {
    const messages = [{ jsonrpc: '2.0', id: 1, method: 'tools/list' }, toolCall('sandbox_list', {}, 2)];
    const lines = messages.map((message) => quote(JSON.stringify(message))).join(' ');
    const env = { PATH: process.env.PATH, MERV_DATA_DIR: shared.owner.dir };
    const { code, stdout } = await sh(`printf '%s\\r\\n' ${lines} | ${quote(process.execPath)} ${quote(MAIN)} mcp`, {
      env,
    });
    const [list, call] = JSON.parse(`[${stdout.trim().replaceAll('\n', ',')}]`).sort((a, b) => a.id - b.id);
    expect(code).toBe(0);
    expect(namesOf(list.result.tools)).toEqual(agentTools);
    expect(call.result.structuredContent.error.message).toContain('merv-sandboxes dev');
  });

  test('the bridge repeats a call that was cut off only if that is safe, and with the same key', async () => {
    const seen = [];
    const gateway = createServer(async (incoming, outgoing) => {
      seen.push({ path: incoming.url, ...JSON.parse(Buffer.concat(await incoming.toArray()).toString()) });
      if (seen.length <= 2) outgoing.destroy();
      else outgoing.end('{"state": "queued"}');
    });
    const port = await freePort();
    await once(gateway.listen(port, '127.0.0.1'), 'listening');
    try {
      const { call } = await open(overStdio(`http://127.0.0.1:${port}`, 'mk_any'));
      const { error } = await call('sandbox_release', { sandbox_uid: 'a', confirm_retained: true });
      expect(error).toMatchObject({ code: 'unavailable', message: expect.stringContaining('may have taken effect') });
      expect(await call('sandbox_run', { command: 'true' })).toEqual({ state: 'queued' });
      const run = { path: '/v1/tools/sandbox_run', command: 'true', idempotency_key: seen[1].idempotency_key };
      expect(seen.slice(1)).toEqual([run, run]);
      expect(run.idempotency_key).toHaveLength(36);
    } finally {
      gateway.close().closeAllConnections();
    }
  });

  test('the official client completes a lease over HTTP and over stdio, across a gateway restart', async () => {
    const { world } = shared;
    const command =
      'mkdir results; echo sandbox.run >>results/starts; until [ -e go ]; do sleep 0.1; done; cat results/starts';
    const [http, stdio] = await Promise.all(
      [overHttp, overStdio].map(async (transport) => {
        const agent = await world.agent();
        const { client, call, follow } = await open(transport(world.url, agent.key));
        expect(client.getInstructions()).toContain('sandbox_release');
        expect(namesOf((await client.listTools()).tools)).toEqual(agentTools);
        const { options, hint } = await call('sandbox_options');
        expect(hint).toContain('sandbox_request');
        const order = { public_key: agent.publicKey, instance_type: options[0].instance_type, time_limit: '600' };
        const facts = await follow(await call('sandbox_request', order), 'provisioning');
        const job = await call('sandbox_run', { sandbox_uid: facts.sandbox_uid, command });
        return { agent, call, follow, facts, job };
      }),
    );

    const cutOff = stdio.call('sandbox_job', { job_id: stdio.job.job_id, wait_seconds: 30 });
    await until(async () => (await metrics(world)).merv_held_calls === 1);
    await world.kill('gateway');
    for (const { agent, facts } of [http, stdio]) expect((await agent.ssh(facts, 'touch go')).code).toBe(0);
    await world.start('gateway');
    // On a slow host the restart outlasts the bridge's patience, and it hands the call back.
    const resumed = await cutOff;
    expect(resumed.job_id ?? resumed.error.details.retry.arguments.job_id).toBe(stdio.job.job_id);

    await Promise.all(
      [http, stdio].map(async ({ agent, call, follow, facts: { sandbox_uid }, job }) => {
        expect(await follow(job, 'running')).toMatchObject({ state: 'succeeded', command });
        expect((await call('sandbox_job', { job_id: job.job_id, stream: 'stdout' })).output.text).toBe('sandbox.run\n');
        expect((await call('sandbox_extend', { sandbox_uid, seconds: 60 })).time_limit).toBe(660);
        const pull = await call('sandbox_pull_outputs', { sandbox_uid });
        const folder = mkdtempSync(join(agent.dir, 'pulled'));
        await sh(agent.fill(pull.command, pull.ssh, folder));
        expect(readFileSync(join(folder, 'results/starts'), 'utf8')).toBe('sandbox.run\n');

        await call('sandbox_release', { sandbox_uid });
        const unconfirmed = await call('sandbox_release', { sandbox_uid, confirm_retained: 'false' });
        expect(unconfirmed.status).toBe('confirmation_required');
        await follow(await follow(unconfirmed, 'confirmation_required'), 'cleanup_pending');
        expect(await call('sandbox_get', { sandbox_uid })).toMatchObject({
          status: 'terminated',
          end_reason: 'released',
        });
        expect((await call('sandbox_run', { sandbox_uid, command })).error).toMatchObject({
          code: 'not_running',
          message: expect.stringContaining('sandbox_request'),
        });
      }),
    );
  });
}
