import { z } from 'zod';
import type { ExpiryCause, ExpiryWarning } from '../../operations/leases/expiry-warning';
import { type Advice, advice, joinHints } from './advice';

export const expiresInSeconds = z.number().optional().describe('Only while the lease is about to expire.');

/** The fields that a reply about a machine, or about a running job, can have besides its own. */
export const machineAdvice = {
  expires_in_seconds: expiresInSeconds,
  other_sandbox_uids: z.array(z.string()).optional().describe("The experiment's other live machines."),
  ...advice,
};

const WHY_NOT_EXTENDED: Record<ExpiryCause, string | undefined> = {
  no_auto_extend: undefined,
  no_job: 'auto_extend adds time only while a job runs.',
  limit: 'A limit refused auto_extend, so the operator may have to raise it first.',
  not_allowed: 'auto_extend has stopped, because the experiment may not execute.',
  silent: 'auto_extend has stopped, because the machine does not answer.',
};

export function describeExpiry({ sandbox_uid, secondsLeft, cause }: ExpiryWarning): string | undefined {
  return joinHints(
    `Warning: ${sandbox_uid} expires in ${secondsLeft} s, and its jobs are stopped then.`,
    WHY_NOT_EXTENDED[cause],
    `To keep it, call sandbox.extend ${JSON.stringify({ sandbox_uid })}.`,
  );
}

/** A reply about several machines gets the time of the first to expire, and the call for each. */
export function withExpiryWarnings<Reply extends object>(
  reply: Reply & Advice,
  warnings: ExpiryWarning[],
): Reply & Advice & { expires_in_seconds?: number } {
  const [mostUrgent] = warnings;
  if (!mostUrgent) return reply;
  const hint = joinHints(...warnings.map(describeExpiry), reply.hint);
  return { ...reply, expires_in_seconds: mostUrgent.secondsLeft, hint };
}

export function withOtherMachines<Reply extends object>(
  reply: Reply & Advice,
  otherUids: string[],
): Reply & Advice & { other_sandbox_uids?: string[] } {
  if (otherUids.length === 0) return reply;
  const hint = joinHints(reply.hint, 'The experiment has several live machines: give sandbox_uid to act on one.');
  return { ...reply, other_sandbox_uids: otherUids, hint };
}
