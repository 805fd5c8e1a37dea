import { randomUUID } from 'node:crypto';
import { PassThrough } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  isJSONRPCNotification,
  isJSONRPCRequest,
  isSpecType,
  type Tool as McpTool,
} from '@modelcontextprotocol/server';
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';
import { MervClient, NoReply } from '../../api/client';
import { findTool, type Reply } from '../../api/dispatch';
import { mcpServer, type ToolSource } from '../../api/mcp/server';
import { MCP_TOOLS } from '../../api/mcp/tool-list';
import { errorMessage, Refusal } from '../../contract/errors';
import { connect } from '../client/connection';

interface Options {
  admin?: boolean;
}

/** How long a call waits for a gateway that is restarting or busy. Added to the longest call, it fits a client's usual 60 s timeout. */
const PATIENCE_MS = 15_000;
const FINISH_POLL_MS = 20;
const RETRY_PAUSE_MS = 250;
/** Clients give a server about 10 s to start. */
const LIST_TIMEOUT_MS = 5000;

/** MCP on standard input and output. It keeps no state, and may start before the gateway does. */
export async function runMcp(options: Options): Promise<void> {
  const source: ToolSource = {
    list: () => listTools(options),
    call: (name, input, cancelled) => callTool(options, name, input, cancelled),
  };
  const onerror = ({ name }: Error): void => console.error(`merv-sandboxes: a message was not understood (${name}).`);
  const transport = new FinishingTransport();
  // The client's first message decides which revision of the protocol is spoken.
  serveStdio(() => mcpServer(source), { transport, onerror });
  await transport.finished();
}

/** Keeps track of requests, so that those sent before the input closed are still answered, as a shell pipe expects. */
class FinishingTransport extends StdioServerTransport {
  private readonly unanswered = new Set<unknown>();
  private readonly closed = new AbortController();

  constructor() {
    // The SDK drops the open requests when its input ends, so it is given one that never does.
    super(process.stdin.pipe(new PassThrough(), { end: false }));
  }

  override async start(): Promise<void> {
    const deliver = this.onmessage;
    this.onmessage = (message) => {
      // A subscription has no answer until it ends.
      if (isJSONRPCRequest(message) && message.method !== 'subscriptions/listen') this.unanswered.add(message.id);
      else if (isJSONRPCNotification(message) && message.method === 'notifications/cancelled')
        this.unanswered.delete(message.params?.requestId);
      deliver?.(message);
    };
    await super.start();
  }

  override send(message: Parameters<StdioServerTransport['send']>[0]): Promise<void> {
    if ('id' in message) this.unanswered.delete(message.id);
    return super.send(message);
  }

  /** The SDK closes the transport when the output breaks, or a message is too long. */
  override close(): Promise<void> {
    this.closed.abort();
    return super.close();
  }

  async finished(): Promise<void> {
    await new Promise((resolve) => {
      process.stdin.once('end', resolve).once('error', resolve);
      this.closed.signal.addEventListener('abort', resolve);
    });
    // The first pause lets the last of the input reach the SDK.
    do await sleep(FINISH_POLL_MS);
    while (this.unanswered.size > 0 && !this.closed.signal.aborted);
  }
}

/** Connects anew for every call, since a restarted `dev` may have another port. */
function connectOrRefuse(options: Options): MervClient {
  try {
    return new MervClient({ ...connect(options).options, rateLimitPatienceMs: PATIENCE_MS });
  } catch (error) {
    throw new Refusal('unavailable', errorMessage(error));
  }
}

/** A client asks only once, so with no gateway it gets this program's own list. Each call then explains the fault. */
async function listTools(options: Options): ReturnType<ToolSource['list']> {
  const ownList = MCP_TOOLS[options.admin ? 'admin' : 'agent'];
  try {
    const request = { jsonrpc: '2.0', id: 1, method: 'tools/list' };
    const { result } = await connectOrRefuse(options).post('/mcp', request, AbortSignal.timeout(LIST_TIMEOUT_MS));
    return isSpecType.ListToolsResult(result) ? (result.tools as McpTool[]) : ownList;
  } catch {
    return ownList;
  }
}

async function callTool(options: Options, name: string, given: Reply, cancelled: AbortSignal): Promise<Reply> {
  const tool = findTool(name);
  const takesKey = tool !== undefined && 'idempotency_key' in tool.input.shape;
  const hasKey = String(given.idempotency_key ?? '').trim() !== '';
  // We make the key here, because one that the gateway made would be lost with its reply.
  const input = takesKey && !hasKey ? { ...given, idempotency_key: randomUUID() } : given;
  const onlyReads = tool !== undefined && !tool.changes(input);
  const isRepeatable = takesKey || onlyReads;
  const deadline = Date.now() + PATIENCE_MS;
  while (true) {
    try {
      return await connectOrRefuse(options).send(name, input, cancelled);
    } catch (error) {
      if (!(error instanceof NoReply)) throw error;
      // Such a call is never sent twice. A second release, for one, would confirm a checklist that nobody saw.
      if (error.mayHaveArrived && !isRepeatable)
        throw new Refusal(
          'unavailable',
          'The gateway did not reply, and the call may have taken effect. Check before you repeat it.',
        );
      if (Date.now() >= deadline) {
        if (isRepeatable) error.details.retry = { tool: tool?.name, arguments: input };
        throw error;
      }
    }
    await sleep(RETRY_PAUSE_MS, null, { signal: cancelled });
  }
}
