// Runs the official conformance suite. It speaks only HTTP and sends no key, so it reaches us through a relay.
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { createServer, type RequestListener, request } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { quoteWords } from '../../../machine/shell';
import { ltsNode } from '../../../scripts/test-programs';
import { sh } from '../../support/agent';
import { freePort } from '../../support/ports';
import { MAIN } from '../../support/world';

const SUITE = join(__dirname, '../../../node_modules/.bin/conformance');
const BASELINE = join(__dirname, 'conformance-baseline.yml');

export interface Relay {
  serve: RequestListener;
  stop?(): void;
}

export const relayToGateway = (url: string, key: string): Relay => ({
  serve(incoming, outgoing) {
    const headers = { ...incoming.headers, authorization: `Bearer ${key}` };
    const onward = request(`${url}/mcp`, { method: incoming.method, headers }, (reply) =>
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
    );
    incoming.pipe(onward.on('error', () => outgoing.destroy()));
  },
});

/** Passes each message to `merv-sandboxes mcp` as a line, and its answer back unchanged. */
export function relayToBridge(url: string, key: string): Relay {
  const bridge = spawn(process.execPath, [MAIN, 'mcp'], { env: { MERV_URL: url, MERV_API_KEY: key } });
  const answers = new EventEmitter();
  createInterface(bridge.stdout).on('line', (line) => answers.emit(`answer ${JSON.parse(line).id}`, line));
  return {
    async serve(incoming, outgoing) {
      if (incoming.method !== 'POST') return outgoing.writeHead(405).end();
      const message = JSON.parse(Buffer.concat(await incoming.toArray()).toString());
      bridge.stdin.write(`${JSON.stringify(message)}\n`);
      if (message.id === undefined) return outgoing.writeHead(202).end();
      const [line] = await once(answers, `answer ${message.id}`);
      outgoing.writeHead(200, { 'content-type': 'application/json' }).end(line);
    },
    stop: () => bridge.kill(),
  };
}

export async function expectToConform(relay: Relay, revision: string, scenarios: string[], cwd: string) {
  const server = createServer(relay.serve);
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  try {
    for (const scenario of scenarios) {
      const target = ['--url', `http://127.0.0.1:${port}/mcp`, '--spec-version', revision, '--scenario', scenario];
      // The suite needs a newer Node.js than we do.
      const line = quoteWords([ltsNode.name, SUITE, 'server', ...target, '--expected-failures', BASELINE]);
      const { code, stdout, stderr } = await sh(line, { cwd });
      const hasPassed = code === 0 && /Passed: [1-9]/.test(stdout);
      expect(hasPassed ? 'passed' : `${scenario}: ${stdout}${stderr}`).toBe('passed');
    }
  } finally {
    server.close().closeAllConnections();
    relay.stop?.();
  }
}
