import { randomUUID } from 'node:crypto';
import { findMachine } from '../client/names';
import { PatientClient } from '../client/patient-client';
import { noteBackstop } from '../client/renting';
import { DURATION_HINT, durationToSeconds, type JsonFlag } from '../flags';
import { timeUntil } from '../output/format';
import { print, printJson } from '../output/terminal';

const DEFAULT_DURATION = '30m';

export async function extend(first: string | undefined, second: string | undefined, { json }: JsonFlag): Promise<void> {
  const { name, duration = DEFAULT_DURATION } = sortArguments(first, second);
  const seconds = durationToSeconds(duration);
  if (!seconds) throw new Error(`"${duration}" is not a duration. ${DURATION_HINT}`);
  const client = new PatientClient();
  const target = await findMachine(client, name);
  const reply = await client.call('sandbox.extend', { ...target, seconds, idempotency_key: randomUUID() });
  const { sandbox_uid, expires_at } = reply;
  if (json) return printJson(reply);
  if (expires_at) print(`${sandbox_uid} now has ${timeUntil(expires_at)} left, until ${expires_at}.`);
  else print(`${sandbox_uid} was extended.`);
  // The extension stands whether or not this read works, and a failure would invite a second one.
  await noteBackstop(await client.call('sandbox.get', { sandbox_uid }).catch(() => ({})));
}

/** Both the machine and the duration can be left out, so a single word may be either. */
function sortArguments(first?: string, second?: string): { name?: string; duration?: string } {
  if (first === undefined || second !== undefined) return { name: first, duration: second };
  // `extend 30` is a duration that lacks its unit, and should get the hint about units.
  const isShortNumber = /^[\d.\s]{1,3}$/.test(first);
  return durationToSeconds(first) || isShortNumber ? { duration: first } : { name: first };
}
