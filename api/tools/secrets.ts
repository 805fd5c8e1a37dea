import { z } from 'zod';
import { invalid, Refusal } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import { iso } from '../../contract/time';
import { nearestName, requireWithin } from '../input';
import { adminTool, agentTool, type Context } from '../tool';
import { variableName } from './fields';

export const secretName = z.string().trim().pipe(variableName);

export async function openSecrets({ store, project }: Context, names: string[]): Promise<Record<string, string>> {
  const entries: [string, string][] = [];
  for (const name of names) {
    const value = await store.secrets.open(project.id, name);
    if (value === undefined) {
      const known = (await store.secrets.list(project.id)).map((secret) => secret.name);
      const guess = known.length ? ` Did you mean ${nearestName(name, known)}?` : '';
      // The name is not repeated: it may be a value, given by mistake.
      throw invalid(
        'secrets',
        `entry ${entries.length + 1} of the list is not the name of one of this project's secrets.${guess} The operator adds one with secret.set.`,
      );
    }
    entries.push([name, value]);
  }
  return Object.fromEntries(entries);
}

export const secretSet = adminTool({
  name: 'secret.set',
  summary: 'Store a secret that jobs can ask for by name. It is never returned.',
  effect: 'writes',
  input: { name: secretName.describe('The environment variable that jobs see.'), value: z.string() },
  output: z.object({ name: z.string() }),
  async run({ name, value }, { store, project }) {
    requireWithin('value', value, LIMITS.secretBytes, 'Put a file into storage instead.');
    const others = (await store.secrets.list(project.id)).filter((secret) => secret.name !== name);
    if (others.length >= LIMITS.secretsPerProject)
      throw new Refusal('too_large', `A project may have ${LIMITS.secretsPerProject} secrets. Delete one first.`);
    // Spaces round a token come from pasting. A key file's last line end belongs to it.
    await store.secrets.set(project.id, name, value.trim().includes('\n') ? value : value.trim());
    return { name };
  },
});

export const secretDelete = adminTool({
  name: 'secret.delete',
  summary: 'Remove a secret. Jobs that already have it keep it.',
  effect: 'destroys',
  input: { name: secretName },
  output: z.object({ name: z.string(), deleted: z.boolean() }),
  run: async ({ name }, { store, project }) => ({ name, deleted: await store.secrets.delete(project.id, name) }),
});

export const secretList = agentTool({
  name: 'secret.list',
  summary: 'The names that sandbox.run takes in secrets.',
  effect: 'reads',
  input: {},
  output: z.object({ secrets: z.array(z.object({ name: z.string(), updated_at: z.string() })), next_page: z.null() }),
  async run(_input, { store, project }) {
    const secrets = await store.secrets.list(project.id);
    return { secrets: secrets.map(({ name, updated_at }) => ({ name, updated_at: iso(updated_at) })), next_page: null };
  },
});
