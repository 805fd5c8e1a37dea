import { z } from 'zod';
import { iso } from '../../contract/time';
import { adminTool, agentTool } from '../dispatch/tool';
import { secretName, storedSecretName } from './fields';

export const secretSet = adminTool({
  name: 'secret.set',
  summary: 'Store a secret that jobs can ask for by name. It is never returned.',
  effect: 'writes',
  input: { name: secretName.describe('The environment variable that jobs see.'), value: z.string() },
  output: z.object({ name: z.string() }),
  async run({ name, value }, { operations }) {
    await operations.setSecret(name, value);
    return { name };
  },
});

export const secretDelete = adminTool({
  name: 'secret.delete',
  summary: 'Remove a secret. Jobs that already have it keep it.',
  effect: 'destroys',
  input: { name: storedSecretName },
  output: z.object({ name: z.string(), deleted: z.boolean() }),
  run: async ({ name }, { operations }) => ({ name, deleted: await operations.deleteSecret(name) }),
});

export const secretList = agentTool({
  name: 'secret.list',
  summary: 'The names that sandbox.run takes in secrets.',
  effect: 'reads',
  input: {},
  output: z.object({ secrets: z.array(z.object({ name: z.string(), updated_at: z.string() })), next_page: z.null() }),
  async run(_input, { operations }) {
    const secrets = await operations.listSecrets();
    return { secrets: secrets.map(({ name, updated_at }) => ({ name, updated_at: iso(updated_at) })), next_page: null };
  },
});
