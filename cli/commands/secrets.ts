import { text } from 'node:stream/consumers';
import { nearestName } from '../../api/input';
import { connect } from '../connection';
import type { JsonFlag } from './flags';
import { Gateway } from './gateway';
import { answerOf, print, printJson, say } from './terminal';

/** A key in the environment may be of another project than connection.json's, so it is never swapped for that one. */
const operator = (): Gateway => new Gateway(connect({ admin: !process.env.MERV_API_KEY?.trim() }));

/** A wrong name is not repeated, because it may be the value. */
function nameOf(typed: string): string {
  if (/^[A-Za-z_]\w*$/.test(typed.trim())) return typed.trim();
  throw new Error(
    "A secret's name is a variable's, such as HF_TOKEN. Its value is read from a prompt or standard input.",
  );
}

async function readValue(name: string): Promise<string> {
  if (!process.stdin.isTTY) return text(process.stdin);
  const { default: password } = await import('@inquirer/password');
  return answerOf(password({ message: `Value of ${name}:` }, { output: process.stderr }));
}

export async function set(typed: string, { json }: JsonFlag): Promise<void> {
  const [name, gateway] = [nameOf(typed), operator()];
  const value = await readValue(name);
  if (!value.trim()) throw new Error('The value is empty. Type it at the prompt, or pipe it in.');
  const reply = await gateway.call('secret.set', { name, value });
  if (json) printJson(reply);
  else say(`Stored ${name}. Give it to a job with: merv-sandboxes run --secret ${name} -- ...`);
}

const namesIn = async (gateway: Gateway): Promise<string[]> =>
  (await gateway.call('secret.list', {})).secrets.map(({ name }) => name);

export async function list({ json }: JsonFlag): Promise<void> {
  if (json) return printJson(await new Gateway().call('secret.list', {}));
  const names = await namesIn(new Gateway());
  if (names.length === 0) say('There are no secrets. Store one with `merv-sandboxes secret set NAME`.');
  for (const name of names) print(name);
}

export async function remove(typed: string, { json }: JsonFlag): Promise<void> {
  const name = nameOf(typed);
  const reply = await operator().call('secret.delete', { name });
  if (json) printJson(reply);
  else if (reply.deleted) say(`Deleted ${name}.`);
  else throw new Error('There is no secret of that name. `merv-sandboxes secret list` shows them.');
}

export async function requireSecrets(gateway: Gateway, typed: string[]): Promise<void> {
  const [wanted, names] = [typed.map(nameOf), await namesIn(gateway)];
  const unknown = wanted.find((name) => !names.includes(name));
  if (unknown === undefined) return;
  const guess = names.length ? `Did you mean ${nearestName(unknown, names)}?` : 'The project has none.';
  throw new Error(`--secret names one that is not stored. ${guess} Add one with \`merv-sandboxes secret set NAME\`.`);
}
