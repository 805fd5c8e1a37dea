import { z } from 'zod';
import { describeVerification } from '../../operations/providers/verify';
import { adminTool } from '../dispatch/tool';
import { describeProvider, ProviderDescription, ProviderReply, toProviderReply } from '../views/provider';
import { name } from './fields';

const Values = z.record(z.string(), z.unknown());

export const providerConfigure = adminTool({
  name: 'provider.configure',
  summary:
    "Set a cloud's credentials, settings and daily limit, and enable it. Enabling verifies first; a failure changes nothing.",
  effect: 'writes',
  input: {
    provider: name,
    credentials: Values.optional().describe('provider.list gives the fields. They are never returned.'),
    settings: Values.optional().describe('Merged into the stored ones.'),
    enabled: z.boolean().optional(),
    daily_limit_usd: z.number().min(0).optional(),
    clear: z
      .array(name.toLowerCase())
      .default([])
      .describe('Any of daily_limit_usd, credentials, settings, or the name of one setting.'),
  },
  output: ProviderReply,
  async run(input, { operations, noteChanges }) {
    const { changed, ...status } = await operations.configureProvider(input);
    noteChanges(changed);
    return toProviderReply(status);
  },
});

export const providerVerify = adminTool({
  name: 'provider.verify',
  summary: "Ask a cloud whether the project's credentials work.",
  effect: 'reads',
  input: { provider: name },
  output: z.object({ provider: z.string(), ok: z.boolean(), message: z.string() }),
  changes: () => true,
  async run(input, { operations, noteChanges }) {
    const { provider, problem } = await operations.verifyProvider(input.provider);
    noteChanges([describeVerification(problem)]);
    return { provider, ok: problem === undefined, message: problem ?? 'It works.' };
  },
});

export const providerList = adminTool({
  name: 'provider.list',
  summary: 'Every provider, with its state in this project and the fields that it needs.',
  effect: 'reads',
  input: { provider: name.optional() },
  output: z.object({ providers: z.array(ProviderDescription), next_page: z.null() }),
  async run({ provider }, { operations }) {
    const statuses = await operations.listProviders(provider);
    return { providers: statuses.map(describeProvider), next_page: null };
  },
});
