import { z } from 'zod';
import type { Change } from '../../contract/change';
import type { ProjectContext, ServiceContext, Wait } from '../../operations/context';
import type { Links } from '../http/links';
import type { Caller } from './auth';
import type { Launch } from './launch-queues';
import type { BoundOperations } from './operations';

/** All that a tool can reach. The store, the workflows and the machines are left out on purpose. */
export interface ToolContext<Scope = ProjectContext> {
  operations: BoundOperations<Scope>;
  links: Links;
  caller: Caller;
  /** Adds to the call's entry in the audit log. */
  noteChanges(changes: Change[]): void;
  /**
   * A wait that is counted from the call's arrival, or undefined if the call asks for none. It also ends when the
   * caller has gone or the gateway is stopping.
   */
  waitUpTo(seconds: number | undefined): Wait | undefined;
  /** Runs `launch` once it is this call's turn among its project's launches. Under load it refuses the call instead. */
  inTurn<T>(launch: Launch<T>): Promise<T>;
}

export type Reply = Record<string, unknown>;

interface Description {
  /** With a dot, as in `sandbox.run`. */
  name: string;
  summary: string;
  /** `destroys` can lose work or data for good. */
  effect: 'reads' | 'writes' | 'destroys';
}

interface Definition<Input extends z.ZodRawShape, Output extends z.ZodObject, Context> extends Description {
  input: Input;
  output: Output;
  /** For a tool that mostly reads: whether this call changes anything. */
  changes?(input: z.output<z.ZodObject<Input>>): boolean;
  /** Whether this call stops spending or keeps a machine alive, so that no flood of other calls may keep it out. */
  isUrgent?(input: z.output<z.ZodObject<Input>>): boolean;
  run(input: z.output<z.ZodObject<Input>>, context: Context): Promise<z.input<Output>>;
}

export interface Tool<Name extends string = string, Input = unknown, Output = unknown> extends Description {
  name: Name;
  access: 'agent' | 'admin';
  /** False for the few tools that act on no one project. */
  inProject: boolean;
  input: z.ZodObject;
  output: z.ZodObject;
  changes(input: Record<string, unknown>): boolean;
  isUrgent?(input: Record<string, unknown>): boolean;
  run(input: Record<string, unknown>, context: ToolContext): Promise<Reply>;
  /** Never set. It carries the types to the client. */
  types?: { input: Input; output: Output };
}

const project_id = z.string().trim().optional().describe('Needed with the admin key.');

function toolDefiner<Context>(access: Tool['access'], inProject: boolean) {
  return <Name extends string, Input extends z.ZodRawShape, Output extends z.ZodObject>(
    definition: Definition<Input, Output, Context> & { name: Name },
  ): Tool<Name, z.input<z.ZodObject<Input>> & { project_id?: string }, z.output<Output>> => ({
    ...definition,
    access,
    inProject,
    input: z.strictObject({ project_id, ...definition.input }),
    changes: (definition.changes as Tool['changes'] | undefined) ?? (() => definition.effect !== 'reads'),
    isUrgent: definition.isUrgent as Tool['isUrgent'],
    run: definition.run as unknown as Tool['run'],
  });
}

/** A tool is defined once, with one of these three. HTTP, MCP, OpenAPI, the CLI and the console all come from that. */
export const agentTool = toolDefiner<ToolContext>('agent', true);
export const adminTool = toolDefiner<ToolContext>('admin', true);
/** For the admin key, and about no one project. */
export const serviceTool = toolDefiner<ToolContext<ServiceContext>>('admin', false);

export const takesIdempotencyKey = (tool: Tool): boolean => 'idempotency_key' in tool.input.shape;

/** A tool's other spelling, for clients that refuse dots in names. */
export const underscored = (name: string): string => name.replace('.', '_');

export const mayCall = (caller: Caller, tool: Tool): boolean => caller.admin || tool.access === 'agent';
