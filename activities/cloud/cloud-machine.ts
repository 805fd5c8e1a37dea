import { type OrderState, readyMachine } from '../../contract/lease-state';
import type { MachineRef } from '../../contract/machine';
import { isSpot } from '../../contract/market';
import { type Inspection, type Provider, ProviderError, type ScheduledStops } from '../../providers/provider';
import type { Lease } from '../../store/records/leases';
import type { Dependencies } from '../dependencies';

/** The cloud's id of the machine, if this answer showed the machine. */
export const shownId = (found: Inspection): string | null => ('id' in found && found.id) || null;

function requireStops({ scheduledStops }: Provider): ScheduledStops {
  if (!scheduledStops) throw new ProviderError('invalid', 'This cloud cannot schedule a stop.');
  return scheduledStops;
}

/** One lease's machine at its cloud, seen through the account that rented it. */
export class CloudMachine {
  ref: MachineRef;
  private accountId: string;

  constructor(
    private readonly deps: Dependencies,
    private readonly lease: Lease,
    { name, id }: OrderState = lease.state.order,
  ) {
    const publicKey = `${deps.keys.service(lease.id).publicKey} ${name}`;
    this.ref = { name, id, region: lease.state.offer.region, publicKey };
    this.accountId = lease.account_id;
  }

  provider(accountId = this.accountId): Promise<Provider> {
    return this.deps.store.accounts.open(accountId).then((account) => this.deps.clouds.connect(account));
  }

  async inspect(): Promise<Inspection> {
    const found = await this.withWorkingAccount((provider) => provider.inspect(this.ref));
    this.ref = { ...this.ref, id: this.ref.id ?? shownId(found) };
    const { state } = this.lease;
    // A spot machine that its cloud has stopped bills on for its disk, and may start again unasked. So it is given up.
    const wasTakenBack = isSpot(state.offer) && (found.preempted || readyMachine(state) !== null);
    if (found.state !== 'stopped' || found.mayResume || !wasTakenBack) return found;
    return { ...found, state: 'ended', detail: 'The cloud has stopped this spot machine.' };
  }

  destroy(): Promise<void> {
    return this.withWorkingAccount((provider) => provider.destroy(this.ref));
  }

  scheduleStop(at: number): Promise<string> {
    return this.withWorkingAccount((provider) => requireStops(provider).schedule(this.ref, at));
  }

  cancelStop(id: string): Promise<void> {
    return this.withWorkingAccount((provider) => requireStops(provider).cancel(this.ref, id));
  }

  /**
   * If the renting credentials are denied, the project's newer ones take over, but only once they can see the machine.
   * They may belong to another account, whose "not found" would prove nothing.
   */
  private async withWorkingAccount<T>(call: (provider: Provider) => Promise<T>): Promise<T> {
    try {
      return await call(await this.provider());
    } catch (error) {
      if (!(error instanceof ProviderError) || error.kind !== 'denied') throw error;
      const newer = await this.currentAccount();
      if (!newer || newer === this.accountId) throw error;
      const provider = await this.provider(newer);
      const found = await provider.inspect(this.ref);
      // A key or disk with this machine's name shows the account as surely as the machine would.
      if (shownId(found) === null && found.state !== 'remnants') {
        throw new ProviderError('denied', `${error.message} The newer credentials cannot see this machine.`);
      }
      await this.deps.store.leases.setAccount(this.lease.id, newer);
      this.accountId = newer;
      return call(provider);
    }
  }

  private async currentAccount(): Promise<string | undefined> {
    const { store, settings } = this.deps;
    const configured = await store.accounts.listProjectProviders(this.lease.project_id, settings);
    return configured.find(({ provider }) => provider === this.lease.provider)?.account_id ?? undefined;
  }
}
