import { setImmediate } from 'node:timers/promises';
import { errorMessage } from '../../contract/errors';
import { leaseEnding } from '../../contract/lease-state';
import type { Account, MachineRef } from '../../contract/machine';
import type { Lease } from '../../store/records/leases';
import { followSpotPricesAt } from '../cloud/spot-prices';
import type { Dependencies } from '../dependencies';
import { announce } from '../webhooks';
import { isOverdue, isStillWanted } from './overdue';

// A stray is a machine with this deployment's mark that no lease is going to delete. An orphan is a machine with that
// mark and no lease at all. It becomes a stray once the operator has had time to hear of it.

const ROWS_AT_ONCE = 500;

export interface AccountSweep {
  deleting: string[];
  deleted: string[];
  orphans: string[];
  problems: string[];
}

export function strayActivities(deps: Dependencies) {
  const { store, workflows, clouds, keys, settings, log } = deps;
  const { graceMs, orphanMs } = settings.timings;

  // A new name is stored before it is ordered, so any other name belongs to an earlier order.
  const isDisowned = (lease: Lease, name: string): boolean =>
    lease.status === 'terminated' || name !== lease.state.order.name;
  const mayBeStray = (lease: Lease, name: string): boolean => isDisowned(lease, name) || isOverdue(deps, lease);

  /** True for a machine that its lease should have deleted by now. */
  async function isStray(lease: Lease, name: string): Promise<boolean> {
    if (isDisowned(lease, name)) return true;
    if (!isOverdue(deps, lease)) return false;
    const ending = leaseEnding(lease.state);
    // A machine may be held for its saves for hours. Its workflow bounds that, and is overruled only if it is failing.
    const isBeingDeleted = ending !== null && lease.state.phase !== 'stopping_jobs';
    const endingIsOverdue = isBeingDeleted && Date.now() > ending.began_at + graceMs;
    return endingIsOverdue || (await workflows.health(lease.id)) === 'failing';
  }

  async function findStrays(
    account: Account,
    listed: MachineRef[],
  ): Promise<{ strays: Set<string>; orphans: string[] }> {
    const strays = new Set<string>();
    const orphans: string[] = [];
    const names = listed.map(({ name }) => name).filter((name) => name.startsWith(keys.namePrefix));
    for (let start = 0; start < names.length; start += ROWS_AT_ONCE) {
      const batch = names.slice(start, start + ROWS_AT_ONCE);
      const leases = await store.leases.findMany(batch.map((name) => keys.leaseIdFromName(name)));
      for (const name of batch) {
        const lease = leases.get(keys.leaseIdFromName(name));
        if (!lease) orphans.push(name);
        // A row may have changed while those before it were looked into, so only a fresh one condemns its machine.
        else if (mayBeStray(lease, name) && (await isStray(await store.leases.get(lease.id), name))) strays.add(name);
      }
      // SQLite answers without a turn of the event loop, which the worker's heartbeats need.
      await setImmediate();
    }
    // After a backup was restored, good machines look just like orphans, so the operator is told first.
    for (const { name, first_seen_at } of await store.orphans.recordSightings(account.id, account.provider, orphans)) {
      log.error({ machine: name, provider: account.provider }, 'a machine has our mark but no lease');
      const operatorHadTime = Date.now() - first_seen_at >= orphanMs;
      if (operatorHadTime && !(await isStillWanted(deps, keys.leaseIdFromName(name)))) strays.add(name);
    }
    return { strays, orphans };
  }

  async function reportRemoved({ id, provider }: Account, name: string): Promise<void> {
    const lease = await store.leases.find(keys.leaseIdFromName(name));
    const data = { provider, machine: name, sandbox_uid: lease?.id ?? null };
    const projects = lease ? [lease.project_id] : await store.accounts.projectsUsing(id);
    for (const project of projects) await announce(deps, project, 'orphan.removed', name, data);
    log.info({ machine: name, provider }, 'a stray machine is gone');
    await store.removals.end(id, name);
  }

  return {
    listAccounts: (): Promise<{ id: string; provider: string }[]> => store.accounts.listInUse(),

    /** Deletes one account's strays, follows up the deletions that earlier sweeps began, and reads its spot prices. */
    async sweepAccount(accountId: string): Promise<AccountSweep> {
      const account = await store.accounts.open(accountId);
      const provider = clouds.connect(account);
      const listed = await provider.list(keys.namePrefix);
      const { strays, orphans } = await findStrays(account, listed);

      const deleted: string[] = [];
      const problems: string[] = [];
      const noteProblem = (error: unknown): void => {
        problems.push(errorMessage(error));
      };
      for (const machine of listed.filter(({ name }) => strays.has(name))) {
        log.warn({ machine: machine.name, provider: account.provider }, 'deleting a stray machine');
        await store.removals.begin(accountId, machine).catch(noteProblem);
        await provider.destroy(machine).catch(noteProblem);
      }

      const listedNames = new Set(listed.map(({ name }) => name));
      for (const machine of await store.removals.list(accountId)) {
        const lease = await store.leases.find(keys.leaseIdFromName(machine.name));
        const leaseIsBack = lease !== undefined && !(await isStray(lease, machine.name));
        if (leaseIsBack) {
          await store.removals.end(accountId, machine.name);
          continue;
        }
        // Two machines can share a name, and one can drop out of the list while it still bills. So a machine counts as
        // deleted only when its name is unlisted and the cloud also says that it is gone.
        if (listedNames.has(machine.name)) continue;
        const found = await provider.inspect(machine).catch(noteProblem);
        if (found?.state === 'gone') {
          await reportRemoved(account, machine.name);
          deleted.push(machine.name);
        } else {
          strays.add(machine.name);
          await provider.destroy(machine).catch(noteProblem);
        }
      }
      await followSpotPricesAt(deps, accountId);
      return { deleting: [...strays], deleted, orphans, problems };
    },
  };
}
