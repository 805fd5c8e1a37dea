import { type Tool as McpTool, Server } from '@modelcontextprotocol/server';
import { Refusal } from '../../contract/errors';
import type { Reply } from '../dispatch';
import { VERSION } from '../version';
import { toToolResult } from './result';
import { respell, respellError, respellReply } from './spelling';

/** Where an MCP server's tools really are: in this process for the gateway, and behind HTTP for the stdio bridge. */
export interface ToolSource {
  list(): Promise<McpTool[]>;
  /** Throws a `Refusal`. */
  call(name: string, input: Reply, cancelled: AbortSignal): Promise<Reply>;
}

export const INSTRUCTIONS = respell(`Rent SSH machines, run durable jobs on them, keep the results and give them back.
1. sandbox.options shows what is for rent, and sandbox.request rents it. It bills until it is released or expires.
2. sandbox.write puts files in /workspace, sandbox.run starts a job, and sandbox.job waits for it. Only state "succeeded" is success. sandbox.read shows files and plots.
3. Keep what matters: outputs in sandbox.run, storage.submit or sandbox.pull_outputs. A release destroys the rest.
4. sandbox.release takes two calls: read its checklist, then confirm.
For work that should see itself through, task.submit does all four.
Name a machine by sandbox_uid or experiment_id. Follow a reply's hint, and its next, which is a ready-made call. Use wait_seconds instead of polling. After "unavailable", send details.retry: it does nothing twice. Times are seconds, memory is MiB, money is USD. Replies leave out nulls.`);

/** This uses the SDK's low-level server, because its high-level one would refuse loose input before our own parser saw it. */
export function mcpServer(source: ToolSource): Server {
  const server = new Server(
    { name: 'merv-sandboxes', version: VERSION },
    { capabilities: { tools: {} }, instructions: INSTRUCTIONS },
  );
  server.setRequestHandler('tools/list', async () => ({ tools: await source.list() }));
  server.setRequestHandler('tools/call', async ({ params: { name, arguments: input = {} } }, { mcpReq }) => {
    try {
      return toToolResult(respellReply(await source.call(name, input, mcpReq.signal)));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return { ...toToolResult({ error: respellError(error, input) }), isError: true };
    }
  });
  return server;
}
