import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { MervClient } from '../../api/client';
import { PatientClient } from '../../cli/client/patient-client';

// The command line says why it waits.
jest.spyOn(console, 'error').mockImplementation(() => {});

const BUSY = JSON.stringify({ error: { code: 'rate_limited', message: 'Busy.', details: {} } });

/** Calls a server that answers its first request with 429. Gives the outcome, and the pauses between the requests. */
async function callBusyServer(retryAfter: string, body: string, wrap = (client) => client) {
  const arrivals: number[] = [];
  const server = createServer((_request, response) => {
    if (arrivals.push(Date.now()) === 1) response.writeHead(429, { 'retry-after': retryAfter }).end(body);
    else response.end('{"sandboxes": []}');
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const client = new MervClient({ url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, apiKey: 'k' });
  const outcome = await wrap(client)
    .call('sandbox.list', {})
    .catch((error) => error);
  server.close().closeAllConnections();
  return { outcome, pauses: arrivals.slice(1).map((at, index) => at - arrivals[index]) };
}

test.concurrent.each([
  ['the client', BUSY, undefined],
  ['the client, told by a proxy,', '<html>Too Many Requests</html>', undefined],
  ['the command line', BUSY, (client) => new PatientClient(client)],
])('%s sends a call again once its Retry-After has passed', async (_, body, wrap) => {
  const { outcome, pauses } = await callBusyServer('2', body, wrap);
  expect([outcome, pauses.length]).toEqual([{ sandboxes: [] }, 1]);
  expect(pauses[0]).toBeGreaterThan(1990);
});

test.concurrent.each([
  ['in seconds', '3600'],
  ['as a date', new Date(Date.now() + 3_600_000).toUTCString()],
])('a long Retry-After %s is passed on, and not waited for', async (_, retryAfter) => {
  const { outcome, pauses } = await callBusyServer(retryAfter, BUSY);
  expect([outcome.code, pauses]).toEqual(['rate_limited', []]);
  expect(outcome.details.retry_after_seconds).toBeGreaterThan(3000);
});
