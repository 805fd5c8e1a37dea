import { text } from 'node:stream/consumers';
import { connect } from '../client/connection';
import { PatientClient } from '../client/patient-client';
import { listSecretNames, parseSecretName } from '../client/secrets';
import type { JsonFlag } from '../flags';
import { askHidden } from '../output/prompts';
import { note, print, printJson } from '../output/terminal';

/**
 * Changing a secret needs the admin key, which connection.json has. A key in the environment is used as it is, though,
 * because it may be for another project than the file's.
 */
function connectAsOperator(): PatientClient {
  const hasOwnKey = Boolean(process.env.MERV_API_KEY?.trim());
  return new PatientClient(connect({ admin: !hasOwnKey }));
}

export async function setSecret(typed: string, { json }: JsonFlag): Promise<void> {
  const name = parseSecretName(typed);
  const client = connectAsOperator();
  const value = process.stdin.isTTY ? await askHidden(`Value of ${name}:`) : await text(process.stdin);
  if (!value.trim()) throw new Error('The value is empty. Type it at the prompt, or pipe it in.');
  const reply = await client.call('secret.set', { name, value });
  if (json) printJson(reply);
  else note(`Stored ${name}. Give it to a job with: merv-sandboxes run --secret ${name} -- ...`);
}

export async function listSecrets({ json }: JsonFlag): Promise<void> {
  const client = new PatientClient();
  if (json) return printJson(await client.call('secret.list', {}));
  const names = await listSecretNames(client);
  if (names.length === 0) note('There are no secrets. Store one with `merv-sandboxes secret set NAME`.');
  for (const name of names) print(name);
}

export async function deleteSecret(typed: string, { json }: JsonFlag): Promise<void> {
  const name = parseSecretName(typed);
  const reply = await connectAsOperator().call('secret.delete', { name });
  if (json) printJson(reply);
  else if (reply.deleted) note(`Deleted ${name}.`);
  else throw new Error('There is no secret of that name. `merv-sandboxes secret list` shows them.');
}
