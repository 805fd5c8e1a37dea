import { findMachine } from '../client/names';
import { PatientClient } from '../client/patient-client';
import {
  describeSafeguards,
  hasSafeguards,
  type Safeguard,
  type SafeguardFlags,
  updateMachine,
} from '../client/safeguards';
import type { JsonFlag } from '../flags';
import { print, printJson } from '../output/terminal';

const SAFEGUARD_BY_FLAG = new Map<string, Safeguard>([
  ['retain', 'retain'],
  ['idle', 'idle_timeout_seconds'],
  ['auto-extend', 'auto_extend'],
  ['save-every', 'save_every_seconds'],
]);

export async function update(
  name: string | undefined,
  flags: SafeguardFlags & JsonFlag & { clear?: string[] },
): Promise<void> {
  const clear = (flags.clear ?? []).map(parseFlagName);
  if (clear.length === 0 && !hasSafeguards(flags)) {
    throw new Error('Say what to change, such as --retain results or --idle 30m.');
  }
  const client = new PatientClient();
  const machine = await updateMachine(client, await findMachine(client, name), flags, clear);
  if (flags.json) printJson(machine);
  else print(describeSafeguards(machine));
}

function parseFlagName(typed: string): Safeguard {
  const safeguard = SAFEGUARD_BY_FLAG.get(typed.trim().toLowerCase().replace(/^--/, '').replaceAll('_', '-'));
  if (safeguard) return safeguard;
  throw new Error(`--clear: give one of ${[...SAFEGUARD_BY_FLAG.keys()].join(', ')}.`);
}
