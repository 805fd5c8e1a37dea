import pLimit from 'p-limit';
import { messageOf } from '../contract/errors';
import { isLive } from '../contract/lease';
import type { Account } from '../contract/machine';
import type { Lease } from '../store/leases';
import { startOfTeardown } from '../workflows/messages';
import type { Dependencies } from './context';
import { announce } from './webhooks';

const EXPIRY_BATCH = 500;
/** Longer than any gateway takes between admitting a lease and starting its workflow. */
const STARTING_MS = 40_000;

export interface AccountSweep {
  deleting?: string[];
  deleted: string[];
  orphans: string[];
  problems: string[];
}

export function sweepActivities(deps: Dependencies) {
  const { store, workflows, clouds, keys, settings, log } = deps;
  const { graceMs, orphanMs } = settings.timings;
  const isOverdue = ({ committed_until }: Lease): boolean =>
    committed_until !== null && Date.now() > committed_until + graceMs;

  async function resume(listed: Lease): Promise<boolean> {
    const health = await workflows.health(listed.id);
    const lease = await store.leases.get(listed.id);
    const stuck = isOverdue(lease) && (health === 'failing' || (isLive(lease) && !(await isStillWanted(lease.id))));
    if (lease.status === 'terminated' || (health !== 'missing' && !stuck)) return false;

    if (health === 'missing' && lease.revision === 0 && lease.order_sent === null) {
      if (Date.now() - lease.state.requested_at < STARTING_MS) return false;
      // Its caller was told `unavailable` and did not come back, so nobody is waiting for a machine.
      const detail = 'The request was not carried out, because Temporal did not answer. Nothing was rented.';
      const ending = startOfTeardown(lease.state, 'provision_failed', detail);
      await store.leases.record({ ...lease.state, ...ending, free: true, revision: 1, updated_at: Date.now() });
    }
    log.warn({ sandbox_uid: lease.id, health }, 'resuming a lease from its row');
    await workflows.start(await store.leases.get(lease.id), health !== 'missing');
    return true;
  }

  /** True for a machine that its lease should have deleted by now. */
  async function isStray(lease: Lease, name: string): Promise<boolean> {
    // Another name is an earlier order's, since a new name is stored before it is ordered.
    if (lease.status === 'terminated' || name !== lease.state.order.name) return true;
    if (!isOverdue(lease)) return false;
    const { ending_at } = lease.state;
    return (ending_at !== null && Date.now() > ending_at + graceMs) || (await workflows.health(lease.id)) === 'failing';
  }

  /**
   * After a restored backup, a workflow can know of a lease or an extension that the store does not. And one that has
   * just woken from an outage may be about to end itself, or to extend itself.
   */
  async function isStillWanted(uid: string): Promise<boolean> {
    if ((await workflows.health(uid)) === 'missing') return false;
    const state = await workflows.view(uid);
    return !state || (isLive(state) && Date.now() < (state.expires_at ?? 0) + graceMs);
  }

  async function endRemoval({ id, provider }: Account, name: string): Promise<void> {
    const lease = await store.leases.find(keys.leaseOf(name));
    const data = { provider, machine: name, sandbox_uid: lease?.id ?? null };
    for (const project of lease ? [lease.project_id] : await store.accounts.projectsUsing(id))
      await announce(deps, project, 'orphan.removed', name, data);
    log.info({ machine: name, provider }, 'a stray machine is gone');
    await store.removals.end(id, name);
  }

  return {
    async resumeLeases(): Promise<string[]> {
      const limit = pLimit(4);
      const leases = await store.leases.notTerminated();
      const resumed = await Promise.all(leases.map((lease) => limit(resume, lease)));
      return leases.filter((_, i) => resumed[i]).map(({ id }) => id);
    },

    listAccounts: (): Promise<{ id: string; provider: string }[]> => store.accounts.inUse(),

    async sweepAccount(id: string): Promise<AccountSweep> {
      const account = await store.accounts.open(id);
      const provider = clouds.connect(account);
      const machines = await provider.list(keys.namePrefix);
      const strays = new Set<string>();
      const unknown: string[] = [];
      for (const { name } of machines.filter((machine) => machine.name.startsWith(keys.namePrefix))) {
        const lease = await store.leases.find(keys.leaseOf(name));
        if (!lease) unknown.push(name);
        else if (await isStray(lease, name)) strays.add(name);
      }
      // A restored backup looks just like this, so the operator is told first.
      for (const { name, first_seen_at } of await store.orphans.sighted(id, account.provider, unknown)) {
        log.error({ machine: name, provider: account.provider }, 'a machine has our mark but no lease');
        if (Date.now() - first_seen_at >= orphanMs && !(await isStillWanted(keys.leaseOf(name)))) strays.add(name);
      }

      const [deleted, problems]: [string[], string[]] = [[], []];
      const note = (error: unknown): void => void problems.push(messageOf(error));
      for (const machine of machines.filter(({ name }) => strays.has(name))) {
        log.warn({ machine: machine.name, provider: account.provider }, 'deleting a stray machine');
        await store.removals.begin(id, machine).catch(note);
        await provider.destroy(machine).catch(note);
      }
      for (const machine of await store.removals.at(id)) {
        const lease = await store.leases.find(keys.leaseOf(machine.name));
        if (lease && !(await isStray(lease, machine.name))) {
          // Its lease has come back, and answers for it again.
          await store.removals.end(id, machine.name);
          continue;
        }
        // Two machines can share a name, and one can drop out of the list while it still bills.
        if (machines.some(({ name }) => name === machine.name)) continue;
        const found = await provider.inspect(machine).catch(note);
        if (found?.state === 'gone') {
          await endRemoval(account, machine.name);
          deleted.push(machine.name);
        } else {
          strays.add(machine.name);
          await provider.destroy(machine).catch(note);
        }
      }
      return { deleting: [...strays], deleted, orphans: unknown, problems };
    },

    async expireStored(): Promise<void> {
      for (const kept of [store.logs, store.files]) {
        while ((await kept.expire(Date.now(), EXPIRY_BATCH)) === EXPIRY_BATCH);
      }
    },
  };
}
