import { randomUUID } from 'node:crypto';
import { invalid, Refusal } from '../../contract/errors';
import { inTime } from '../../contract/in-time';
import { nearestName, parseInput } from '../../contract/input';
import { LIMITS } from '../../contract/limits';
import type { ProjectContext } from '../../operations/context';
import type { Project } from '../../store/records/projects';
import type { Services } from '../services';
import { tools } from '../tools';
import type { Next } from '../views/advice';
import type { Caller } from './auth';
import { bindOperations } from './operations';
import { recordCall, type ToolCall } from './record-call';
import { asRefusal } from './refusals';
import { mayCall, type Reply, type Tool, type ToolContext, takesIdempotencyKey, underscored } from './tool';

export { asRefusal, type Reply };

const toolsByName = new Map<string, Tool>(tools.map((tool) => [underscored(tool.name), tool]));

/** Takes both `sandbox.run` and `sandbox_run`. */
export function findTool(name: string): Tool | undefined {
  return toolsByName.get(underscored(name.trim().toLowerCase()));
}

/** The one way into a tool, from HTTP, MCP and the console. Whatever it throws is a `Refusal`. */
export async function callTool(
  services: Services,
  caller: Caller,
  name: string,
  rawInput: unknown,
  callerGone?: AbortSignal,
  arrivedAt = Date.now(),
): Promise<Reply> {
  const tool = findTool(name);
  if (!tool) throw unknownTool(caller, name);
  const call: ToolCall = { tool, caller, arrivedAt };
  try {
    const reply = await services.gate.admit(chooseAllowance(call, rawInput), callerGone, (signal) => {
      const msLeft = arrivedAt + LIMITS.callMs - Date.now();
      return inTime(runTool(services, call, rawInput, signal), msLeft);
    });
    recordCall(services, call, reply);
    return reply;
  } catch (error) {
    const refusal = asRefusal(services, error);
    const key = call.input?.idempotency_key;
    if (refusal.code === 'unavailable' && key) refusal.details.retry = safeRetry(tool, rawInput, key);
    recordCall(services, call, refusal);
    throw refusal;
  }
}

/** Urgent calls are counted apart for each tool, so that a key which has used up its allowance can still make them. */
function chooseAllowance({ tool, caller }: ToolCall, rawInput: unknown): string {
  try {
    const isUrgent = tool.isUrgent?.(parseInput(tool.input, rawInput ?? {}));
    return isUrgent ? `${tool.name} by ${caller.id}` : caller.id;
  } catch {
    // Bad input is counted like any other call, and then refused.
    return caller.id;
  }
}

/** The same call under a fixed key. It holds only the caller's own arguments, and goes only to that caller. */
export function safeRetry(tool: Tool, rawInput: unknown, idempotency_key: unknown): Next {
  return { tool: tool.name, arguments: { ...(rawInput as object), idempotency_key } };
}

function unknownTool(caller: Caller, name: string): Refusal {
  const callable = tools.filter((tool) => mayCall(caller, tool)).map((tool) => tool.name);
  const nearest = nearestName(name, callable);
  return new Refusal('not_found', `There is no such tool. Did you mean ${nearest}?`, { nearest });
}

async function runTool(services: Services, call: ToolCall, rawInput: unknown, signal: AbortSignal): Promise<Reply> {
  const { tool, caller, arrivedAt } = call;
  if (!mayCall(caller, tool)) throw new Refusal('forbidden', `${tool.name} needs the admin key. Ask the operator.`);
  const input = parseInput(tool.input, rawInput ?? {});
  if (takesIdempotencyKey(tool)) input.idempotency_key ??= randomUUID();
  call.input = input;
  if (tool.inProject) {
    const namedProjectId = input.project_id as string | undefined;
    // The project belongs to the context. Left in the input, it would become part of the call's fingerprint.
    delete input.project_id;
    call.project = await resolveProject(services, caller, namedProjectId);
  }

  const waitUpTo: ToolContext['waitUpTo'] = (seconds) =>
    seconds ? { until: arrivedAt + Math.min(seconds, LIMITS.waitSeconds) * 1000, signal } : undefined;
  // A tool that acts on no one project has none here, and its type hides the operations that need one.
  const operations = bindOperations<ProjectContext>({ ...services, project: call.project as Project });
  const noteChanges: ToolContext['noteChanges'] = (changes) => {
    call.changes = changes;
  };
  const inTurn: ToolContext['inTurn'] = (launch) =>
    services.gate.launches.inTurn(call.project?.id ?? caller.id, signal, launch);
  const reply = await tool.run(input, { operations, links: services.links, caller, noteChanges, waitUpTo, inTurn });

  // A `next` must work as it is, and the admin key has to name its project in every call.
  const next = reply.next as Next | undefined;
  if (next && caller.admin && call.project) next.arguments.project_id = call.project.id;
  return reply;
}

function resolveProject({ store }: Services, caller: Caller, namedId: string | undefined): Promise<Project> {
  if (caller.admin) {
    if (namedId === undefined) throw invalid('project_id', 'the admin key must name one. project.list shows them.');
    return store.projects.get(namedId);
  }
  if (namedId === undefined || namedId === caller.projectId) return store.projects.get(caller.projectId);
  throw new Refusal('forbidden', 'This key belongs to another project. Leave project_id out.');
}
