import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import type { useWorld } from '../../support/story';
import { countTokens } from '../../support/tokens';

const PLOT = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';
const SCRIPT = `#!/bin/sh
mkdir out
for epoch in 1 2 3; do echo "epoch $epoch loss 0.$((10 - epoch))"; done | tee out/log.txt
echo ${PLOT} | base64 -d >out/loss.png
`;

export function describeMcpStory({ world }: ReturnType<typeof useWorld>) {
  test.concurrent('an agent with only MCP trains, sees its plot and moves its outputs, in under 6,000 tokens', async () => {
    const { url, key } = await (await world()).agent();
    const client = new Client({ name: 'test', version: '1' });
    const requestInit = { headers: { authorization: `Bearer ${key}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));

    let tokens = 0;
    /** Gives what a model sees: the text, and any image. */
    async function call(name: string, input: Record<string, unknown>) {
      const { content, isError } = await client.callTool({ name, arguments: input });
      const [{ text }, image] = content as [{ text: string }, object?];
      expect([text, isError]).toEqual([expect.not.stringContaining(':null'), undefined]);
      tokens += countTokens(JSON.stringify({ name, arguments: input })) + countTokens(text);
      return { ...JSON.parse(text), image };
    }
    async function follow(first, ...passing: string[]) {
      let reply = first;
      while (passing.includes(reply.status)) reply = await call(reply.next.tool, reply.next.arguments);
      return reply;
    }
    const rent = async () =>
      (await follow(await call('sandbox_request', { instance_type: 'local', wait_seconds: 30 }), 'provisioning'))
        .sandbox_uid;

    try {
      const first = await rent();
      await call('sandbox_write', { sandbox_uid: first, files: { 'train.sh': SCRIPT } });
      const run = { sandbox_uid: first, command: './train.sh', outputs: 'out', wait_seconds: 30 };
      const job = await follow(await call('sandbox_run', run), 'running');
      expect(job.state).toBe('succeeded');
      expect([job.id, job.label, job.name]).toEqual([undefined, undefined, undefined]);
      const plot = await call('sandbox_read', { sandbox_uid: first, path: 'out/loss.png' });
      expect([plot.image, plot.base64]).toEqual([{ type: 'image', mimeType: 'image/png', data: PLOT }, undefined]);

      const second = await rent();
      const copy = await call('storage_fetch', { artifact_id: job.artifact_id, sandbox_uid: second, path: 'in' });
      expect((await follow({ ...copy, status: 'running' }, 'running')).state).toBe('succeeded');
      expect((await call('sandbox_read', { sandbox_uid: second, path: 'in/log.txt' })).text).toContain(
        'epoch 3 loss 0.7',
      );

      for (const sandbox_uid of [first, second]) {
        const asked = await call('sandbox_release', { sandbox_uid });
        expect((await follow(asked, 'confirmation_required', 'cleanup_pending')).status).toBe('terminated');
      }
      expect(tokens).toBeLessThan(6000);
    } finally {
      await client.close();
    }
  });
}
