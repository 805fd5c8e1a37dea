import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Store } from '../../store';
import { setClock, whyRefused } from './harness';

const HOUR = 3_600_000;
const dataDir = mkdtempSync(join(tmpdir(), 'merv-s3-access-'));
const usualEnv = { ...process.env };

let endpoint: string;
let deniedMethod: string | undefined;
let roleIsDown: boolean;
let keysIssued: number;
let tokensSeen: unknown[];
let objects: Set<string>;

/** One server plays S3 under `/bucket`, and both kinds of a role's endpoint. */
const server = createServer(async (request, response) => {
  await once(request.resume(), 'end');
  const { pathname, searchParams } = new URL(request.url, endpoint);
  if (!pathname.startsWith('/bucket')) {
    if (roleIsDown) return response.writeHead(500).end('MARKER');
    if (!pathname.endsWith('/lab')) return response.end('lab');
    const Expiration = new Date(Date.now() + HOUR).toISOString();
    return response.end(
      JSON.stringify({ AccessKeyId: 'k', SecretAccessKey: 's', Token: `token ${++keysIssued}`, Expiration }),
    );
  }
  tokensSeen.push(request.headers['x-amz-security-token']);
  if (searchParams.has('list-type')) return response.end('<ListBucketResult/>');
  if (request.method === deniedMethod)
    return response.writeHead(403).end('<Error><Code>AccessDenied</Code><Message>MARKER</Message></Error>');
  if (request.method === 'PUT') objects.add(pathname);
  if (request.method === 'DELETE') objects.delete(pathname);
  return response.end();
});

beforeAll(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
});
beforeEach(() => {
  [deniedMethod, roleIsDown, keysIssued, tokensSeen, objects] = [undefined, false, 0, [], new Set()];
  // With these set, the SDK asks this server and never a real metadata address.
  process.env.AWS_EC2_METADATA_SERVICE_ENDPOINT = endpoint;
  process.env.AWS_CONTAINER_CREDENTIALS_FULL_URI = `${endpoint}/container/lab`;
  delete process.env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI;
});
afterEach(() => jest.restoreAllMocks());
afterAll(() => {
  process.env = usualEnv;
  server.close().closeAllConnections();
  rmSync(dataDir, { recursive: true });
});

const withKey = () => ({ dataDir, masterKey: 'k', blobUrl: `s3://key:MARKER@bucket?endpoint=${endpoint}` });
const withRole = (role: string) => ({ ...withKey(), blobUrl: `s3://bucket/team?role=${role}&endpoint=${endpoint}` });

test.each([
  ['PUT', 's3:PutObject'],
  ['GET', 's3:GetObject'],
  ['DELETE', 's3:DeleteObject'],
])('a key that may list but not %s is refused at the start, and the right is named', async (method, right) => {
  deniedMethod = method;
  expect(await whyRefused(withKey())).toContain(right);
});

test('the probe leaves nothing behind, asks no role, and notices a right that is taken away later', async () => {
  const store = await Store.open(withKey());
  expect([[...objects], keysIssued]).toEqual([[], 0]);
  deniedMethod = 'PUT';
  setClock(Date.now() + 61_000);
  await expect(store.ping()).rejects.toThrow('s3:PutObject');
  await store.close();
});

test.each(['instance', 'Container'])('the keys of the role "%s" are used, and renewed as they expire', async (role) => {
  const store = await Store.open(withRole(role));
  expect(new Set(tokensSeen)).toEqual(new Set(['token 1']));
  setClock(Date.now() + HOUR);
  await store.blobs.put('logs/a', [Buffer.from('a')]);
  expect(tokensSeen.at(-1)).toBe('token 2');
  await store.close();
});

test('a role that gives no keys is an outage, during which a store still opens', async () => {
  roleIsDown = true;
  const store = await Store.open(withRole('instance'));
  await expect(store.ping()).rejects.toThrow('the instance role gave no credentials');
  roleIsDown = false;
  await store.ping();
  await store.close();
});

test("a container's role is refused outside a container", async () => {
  delete process.env.AWS_CONTAINER_CREDENTIALS_FULL_URI;
  expect(await whyRefused(withRole('container'))).toContain('AWS_CONTAINER_CREDENTIALS_FULL_URI');
});
