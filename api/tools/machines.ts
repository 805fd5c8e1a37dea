import { z } from 'zod';
import { isLive, LeaseStatus, Snapshot } from '../../contract/lease';
import { SAFEGUARDS } from '../../operations/leases/update';
import { agentTool } from '../dispatch/tool';
import { Facts, latestUsage, toFacts } from '../views/facts';
import { toSnapshot } from '../views/lease';
import { expiresInSeconds, machineAdvice, withExpiryWarnings } from '../views/machine-advice';
import { advise } from './advise';
import {
  id,
  idempotencyKey,
  idleTimeoutSeconds,
  nextPage,
  paging,
  publicKey,
  retain,
  saveEverySeconds,
  target,
  waitSeconds,
} from './fields';

export const get = agentTool({
  name: 'sandbox.get',
  summary: "A machine's facts, with a fresh SSH certificate while it runs. The wait ends at running or terminated.",
  effect: 'reads',
  input: { ...target, public_key: publicKey.optional(), wait_seconds: waitSeconds },
  output: Facts.extend({ status: z.enum([...LeaseStatus.options, 'none']) }),
  async run({ wait_seconds, ...input }, { operations, waitUpTo }) {
    const access = await operations.readLease(input, waitUpTo(wait_seconds));
    if (access) return advise(operations, toFacts(access), { machines: [access.lease.id], target: input });
    return { status: 'none' as const, hint: 'That experiment has no machine. Rent one with sandbox.request.' };
  },
});

export const list = agentTool({
  name: 'sandbox.list',
  summary: "The project's machines, newest first.",
  effect: 'reads',
  input: { status: LeaseStatus.optional(), ...paging },
  output: z.object({
    sandboxes: z.array(Snapshot.extend({ expires_in_seconds: expiresInSeconds, usage: latestUsage })),
    next_page: nextPage,
    ...machineAdvice,
  }),
  async run(input, { operations }) {
    const { items, next_page } = await operations.listLeases(input);
    const warnings = await operations.findExpiryWarnings(items.filter(isLive).map((lease) => lease.id));
    const secondsLeft = new Map(warnings.map((warning) => [warning.sandbox_uid, warning.secondsLeft]));
    const samples = await operations.findLatestSamples(items);
    const sandboxes = items.map((lease) => ({
      ...toSnapshot(lease),
      expires_in_seconds: secondsLeft.get(lease.id),
      usage: lease.status === 'running' ? (samples.get(lease.id) ?? null) : undefined,
    }));
    return withExpiryWarnings({ sandboxes, next_page }, warnings);
  },
});

export const attach = agentTool({
  name: 'sandbox.attach',
  summary: 'Share a running machine with another experiment.',
  effect: 'writes',
  input: { sandbox_uid: id, experiment_id: id, public_key: publicKey.optional() },
  output: Facts,
  async run(input, { operations }) {
    const access = await operations.attachExperiment(input);
    return advise(operations, toFacts(access), { machines: [access.lease.id] });
  },
});

export const extend = agentTool({
  name: 'sandbox.extend',
  summary: "Add seconds to a live machine's expiry, if the limits allow.",
  effect: 'writes',
  input: { ...target, seconds: z.int().min(1).default(1800), idempotency_key: idempotencyKey },
  output: Snapshot.pick({ sandbox_uid: true, expires_at: true, time_limit: true }).extend(machineAdvice),
  isUrgent: () => true,
  async run(input, { operations, noteChanges }) {
    const { lease, changed } = await operations.extendLease(input);
    noteChanges(changed);
    const { sandbox_uid, expires_at, time_limit } = toSnapshot(lease);
    return advise(operations, { sandbox_uid, expires_at, time_limit }, { machines: [sandbox_uid] });
  },
});

export const update = agentTool({
  name: 'sandbox.update',
  summary: 'Change what a live machine saves, and when it extends or ends itself.',
  effect: 'writes',
  input: {
    ...target,
    retain,
    save_every_seconds: saveEverySeconds,
    auto_extend: z.boolean().optional(),
    idle_timeout_seconds: idleTimeoutSeconds,
    clear: z.array(z.enum(SAFEGUARDS)).default([]),
  },
  output: Snapshot.extend(machineAdvice),
  async run(input, { operations, noteChanges }) {
    const { lease, changed } = await operations.updateLease(input);
    noteChanges(changed);
    return advise(operations, toSnapshot(lease), { machines: [lease.id] });
  },
});
