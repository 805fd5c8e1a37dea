import { nearestName } from '../../contract/input';
import type { PatientClient } from './patient-client';

/** The error does not repeat a wrong name, because the user may have typed the value in its place. */
export function parseSecretName(typed: string): string {
  const name = typed.trim();
  if (/^[A-Za-z_]\w*$/.test(name)) return name;
  throw new Error(
    "A secret's name is a variable's, such as HF_TOKEN. Its value is read from a prompt or standard input.",
  );
}

export async function listSecretNames(client: PatientClient): Promise<string[]> {
  const { secrets } = await client.call('secret.list', {});
  return secrets.map(({ name }) => name);
}

export async function requireSecrets(client: PatientClient, typed: string[]): Promise<void> {
  const wanted = typed.map(parseSecretName);
  const stored = await listSecretNames(client);
  const unknown = wanted.find((name) => !stored.includes(name));
  if (unknown === undefined) return;
  const guess = stored.length > 0 ? `Did you mean ${nearestName(unknown, stored)}?` : 'The project has none.';
  throw new Error(`--secret names one that is not stored. ${guess} Add one with \`merv-sandboxes secret set NAME\`.`);
}
