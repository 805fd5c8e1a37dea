import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createSecureServer } from 'node:http2';
import { join } from 'node:path';
import { until } from '../support/until';
import { startWorld } from '../support/world';

const API_KEY = 'MARKER-temporal-key';
const UNAUTHENTICATED = 16;

let world;
let door;
let refused = 0;

/** Stands in front of Temporal as a hosted cluster does: it wants TLS, a client certificate and an API key. */
async function startDoor(key: Buffer, cert: Buffer) {
  const temporal = connect(`http://${world.temporalAddress}`).on('error', () => {});
  const server = createSecureServer({ key, cert, ca: cert, requestCert: true }).on('stream', (outer, headers) => {
    outer.on('error', () => {});
    if (headers.authorization !== `Bearer ${API_KEY}`) {
      refused++;
      const refusal = { 'content-type': 'application/grpc', 'grpc-status': UNAUTHENTICATED, 'grpc-message': 'Bad key' };
      return outer.respond(refusal, { endStream: true });
    }
    const inner = temporal.request({ ...headers, ':scheme': 'http' }).on('error', () => outer.destroy());
    const trailers = {};
    inner.on('trailers', (given) => Object.assign(trailers, given));
    inner.on('response', (reply) => {
      if (outer.closed) return;
      const endStream = 'grpc-status' in reply;
      outer.respond(reply, { endStream, waitForTrailers: !endStream });
      if (!endStream) inner.pipe(outer).on('wantTrailers', () => outer.sendTrailers(trailers));
    });
    outer.on('close', () => inner.destroy()).pipe(inner);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { port: server.address().port, stop: () => server.close() && temporal.destroy() };
}

beforeAll(async () => {
  world = await startWorld();
  await world.kill('worker', 'gateway');
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(world.dir, name));
  const request = 'req -x509 -newkey rsa:2048 -nodes -config /dev/null -subj /CN=temporal.test';
  const name = ['-addext', 'subjectAltName=DNS:temporal.test'];
  execFileSync('openssl', [...request.split(' '), ...name, '-keyout', key, '-out', cert], {
    env: process.env,
    stdio: 'pipe',
  });
  door = await startDoor(readFileSync(key), readFileSync(cert));
  Object.assign(world.env, {
    TEMPORAL_ADDRESS: `127.0.0.1:${door.port}`,
    TEMPORAL_TLS: 'true',
    TEMPORAL_TLS_SERVER_NAME: 'temporal.test',
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: cert,
    TEMPORAL_TLS_CLIENT_CERT_PATH: cert,
    TEMPORAL_TLS_CLIENT_KEY_PATH: key,
    TEMPORAL_API_KEY: API_KEY,
  });
});
afterEach(() => world.kill('worker', 'gateway'));
afterAll(async () => {
  await world?.stop();
  door?.stop();
});

test('a whole lease runs on a Temporal that wants mutual TLS and an API key', async () => {
  refused = 0;
  await world.start('worker', 'gateway');
  const agent = await world.agent();
  const { sandbox_uid } = await agent.rent();
  expect(await agent.run(sandbox_uid, 'true')).toMatchObject({ state: 'succeeded' });
  expect(await agent.release(sandbox_uid)).toMatchObject({ status: 'terminated' });
  expect(refused).toBe(0);
});

test("with a wrong API key the worker logs Temporal's reason, and not the key", async () => {
  const rightKey = world.env.TEMPORAL_API_KEY;
  world.env.TEMPORAL_API_KEY = 'MARKER-wrong-key';
  try {
    await world.start('worker');
    await until(() => expect(world.logs()).toContain('Bad key'));
    expect(world.logs()).not.toContain('MARKER');
  } finally {
    world.env.TEMPORAL_API_KEY = rightKey;
  }
});
