import { z } from 'zod';
import { agentTool } from '../dispatch/tool';
import { OptionsReply, toOptionsReply } from '../views/rental';
import { offerFilters } from './fields';

export const options = agentTool({
  name: 'sandbox.options',
  summary: 'List machines for rent, available and cheapest first. Numbers are minimums.',
  effect: 'reads',
  input: {
    ...offerFilters,
    limit: z.int().min(1).default(20),
    page: z.string().trim().regex(/^\d+$/, 'give the next_page of the previous reply.').optional(),
  },
  output: OptionsReply,
  run: async ({ limit, page, ...filters }, { operations }) =>
    toOptionsReply(await operations.findOffers(filters), limit, page),
});
