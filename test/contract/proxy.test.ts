import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { downloadCommand, uploadCommand } from '../../api/views/shell-commands';
import { fetchOutside, findProxy } from '../../contract/proxy';
import { quote } from '../../machine/shell';
import { openApi as openAws } from '../../providers/aws/api';
import { HttpApi } from '../../providers/kit/http';
import { exchange } from '../../providers/kit/sdk/exchange';
import { sh } from '../support/agent';

const VARIABLES = ['http_proxy', 'https_proxy', 'no_proxy'].flatMap((name) => [name, name.toUpperCase()]);
const original = { ...process.env };

/** It answers every request itself, so the reserved name `cloud.invalid` is never looked up. */
const seenByProxy: string[] = [];
const proxy = createServer((request, response) => {
  seenByProxy.push(`${request.method} ${request.url}`);
  response.end('from the proxy');
}).on('connect', (request, socket) => {
  seenByProxy.push(`CONNECT ${request.url}`);
  socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n');
});
const local = createServer((_request, response) => response.end('{"direct": true}'));
const addressOf = (server) => `127.0.0.1:${server.address().port}`;

beforeAll(() => Promise.all([proxy, local].map((server) => once(server.listen(0, '127.0.0.1'), 'listening'))));
afterAll(() => {
  for (const server of [proxy, local]) server.close().closeAllConnections();
});
beforeEach(() => {
  seenByProxy.length = 0;
  for (const name of VARIABLES) delete process.env[name];
  process.env.http_proxy = `http://${addressOf(proxy)}`;
});
afterEach(() => {
  for (const name of VARIABLES) delete process.env[name];
  Object.assign(process.env, original);
});

test('the proxy variables are read as people write them', () => {
  process.env.http_proxy = ' plain.invalid:3128 ';
  expect(findProxy('https://cloud.invalid')).toBe('http://plain.invalid:3128');
  process.env.HTTPS_PROXY = 'http://secure.invalid';
  expect(findProxy('https://cloud.invalid')).toBe('http://secure.invalid');
  expect(findProxy('http://cloud.invalid')).toBe('http://plain.invalid:3128');

  process.env.NO_PROXY = 'Office.invalid, .lab.invalid,port.invalid:443';
  const direct = ['office.invalid', 'a.office.invalid', 'lab.invalid', 'port.invalid'];
  const loopback = ['localhost', '127.0.0.1:8787', '127.8.9.1', '[::1]:80', '0.0.0.0'];
  const proxied = ['myoffice.invalid', 'port.invalid:8443', '127.0.0.1.invalid', 'localhost.invalid'];
  expect([...direct, ...loopback, ...proxied].filter((host) => findProxy(`https://${host}`))).toEqual(proxied);
  process.env.NO_PROXY = '*';
  expect(findProxy('https://cloud.invalid')).toBeUndefined();
});

test('calls to clouds and webhooks go through the proxy', async () => {
  const rest = new HttpApi({ baseUrl: 'http://cloud.invalid', authHeaders: () => ({}), intervalMs: 0 });
  expect((await rest.send('GET', '/machines')).text).toBe('from the proxy');
  await expect(exchange('https://cloud.invalid/vms', {}, undefined)).rejects.toMatchObject({ kind: 'unavailable' });
  const credentials = { access_key_id: 'id', secret_access_key: 'key' };
  const aws = openAws({ credentials, baseUrl: 'https://aws.invalid', paceScale: 0 });
  await expect(aws.read('us-east-1', (ec2, options) => ec2.describeRegions({}, options))).rejects.toMatchObject({
    kind: 'unavailable',
  });
  expect(seenByProxy).toEqual([
    'GET http://cloud.invalid/machines',
    'CONNECT cloud.invalid:443',
    'CONNECT aws.invalid:443',
  ]);
});

test('no call to this computer goes through the proxy', async () => {
  const url = `http://${addressOf(local)}`;
  expect(await (await fetchOutside(url)).json()).toEqual({ direct: true });
  const script = `new (require(${JSON.stringify(join(__dirname, '../../dist/api/client'))}).MervClient)({ url: '${url}', apiKey: 'k' })
    .send('sandbox.list', {}).then((reply) => console.log(reply.direct))`;
  expect((await sh(`NODE_USE_ENV_PROXY=1 node -e ${quote(script)}`)).stdout).toContain('true');
  expect((await sh(uploadCommand(__filename, `${url}/upload`))).stdout).toContain('direct');
  expect(seenByProxy).toEqual([]);
});

test("the lines for a gateway elsewhere leave the choice of a proxy to the caller's curl", () => {
  const url = 'https://gateway.invalid/file';
  expect(uploadCommand('a', url) + downloadCommand('a', url, '0')).not.toContain('noproxy');
});
