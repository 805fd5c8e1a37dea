import type { Change } from '../../contract/change';
import { Refusal } from '../../contract/errors';
import type { Project } from '../../store/records/projects';
import type { Services } from '../services';
import type { Caller } from './auth';
import type { Reply, Tool } from './tool';

/** The fields that say what a call acted on, besides its machine and job. None of them can hold a secret. */
const SUBJECT_FIELDS = [
  'transition',
  'action',
  'provider',
  'key_id',
  'object_id',
  'artifact_id',
  'task_id',
  'experiment_id',
];
const SERVICE_ID = /^[a-z]{3}_[a-z0-9]{16}$/;

/** As much as is known of a call. The optional fields are filled in as it gets further. */
export interface ToolCall {
  tool: Tool;
  caller: Caller;
  arrivedAt: number;
  input?: Record<string, unknown>;
  project?: Project;
  changes?: Change[];
}

/** Counts and logs every call, and audits those that change something. Arguments can hold secrets, so only ids are kept. */
export function recordCall({ log, metrics, store }: Services, call: ToolCall, result: Reply | Refusal): void {
  const { tool, caller, input = {}, project } = call;
  const wasRefused = result instanceof Refusal;
  const outcome = wasRefused ? result.code : 'ok';
  const ms = Date.now() - call.arrivedAt;
  metrics.observe(tool.name, outcome, ms);

  const fields = wasRefused ? input : { ...input, ...result };
  const entry = {
    caller: caller.id,
    tool: tool.name,
    outcome,
    project_id: project?.id ?? (caller.admin ? idOrNull(fields.project_id) : caller.projectId),
    sandbox_uid: idOrNull(fields.sandbox_uid),
    job_id: idOrNull(fields.job_id),
  };
  const isAudited = tool.changes(input) && outcome !== 'rate_limited';
  log[isAudited ? 'info' : 'debug']({ ...entry, ms }, 'call');
  const changes = call.changes?.length ? JSON.stringify(call.changes) : null;
  // What a refused call named may be a secret that was put in the wrong field.
  if (isAudited) store.audit.note({ ...entry, changes, subject: wasRefused ? null : describeSubject(tool, fields) });
}

function idOrNull(value: unknown): string | null {
  return typeof value === 'string' && SERVICE_ID.test(value) ? value : null;
}

function describeSubject(tool: Tool, fields: Record<string, unknown>): string | null {
  const names = tool.name.startsWith('secret.') ? [...SUBJECT_FIELDS, 'name'] : SUBJECT_FIELDS;
  const values = names.map((name) => fields[name]).filter((value) => typeof value === 'string');
  return values.join(' ') || null;
}
