import { leaseEnding, readyMachine } from '../../contract/lease-state';
import { getDefinition } from '../../providers/clouds';
import { type Inspection, ProviderError } from '../../providers/provider';
import type { Lease } from '../../store/records/leases';
import type { Dependencies } from '../dependencies';
import { CloudMachine } from './cloud-machine';

/** So that the day is scaled with the other timings. */
const SILENCES_IN_A_DAY = 48;

/** What the cloud says of a machine that does not answer. */
export interface SecondOpinion {
  /** Undefined if the cloud did not say. */
  found?: Inspection;
  /**
   * True if the cloud does not answer either. Then the fault is taken to be our own network's, as on a laptop that has
   * just woken, and no clock may run that ends in destroying work.
   */
  outageIsOurs: boolean;
}

export async function askCloudAboutSilence(deps: Dependencies, lease: Lease): Promise<SecondOpinion> {
  try {
    return { found: await new CloudMachine(deps, lease).inspect(), outageIsOurs: false };
  } catch (error) {
    // A refusal is an answer, and waiting for a rate limit is no outage.
    const cloudIsSilent = error instanceof ProviderError && error.kind === 'unavailable';
    return { outageIsOurs: cloudIsSilent && !isOwnHostLongOff(deps, lease) };
  }
}

/** An owner's own host has no cloud to ask, so being off looks just like our own outage. It is excused for a day. */
function isOwnHostLongOff({ settings }: Dependencies, { provider, state }: Lease): boolean {
  const silentSince = readyMachine(state)?.unreachable_since ?? leaseEnding(state)?.began_at ?? Date.now();
  return (
    Boolean(getDefinition(provider).borrowed) &&
    Date.now() - silentSince > SILENCES_IN_A_DAY * settings.timings.silenceMs
  );
}
