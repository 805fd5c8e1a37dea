import { z } from 'zod';
import { agentTool } from '../dispatch/tool';
import { SpendReply, toSpendReply } from '../views/spend';

export const spendReport = agentTool({
  name: 'spend.report',
  summary:
    'What the project has spent and committed, by UTC day, provider and experiment, and what each limit has left.',
  effect: 'reads',
  input: { days: z.int().min(1).max(366).default(30) },
  output: SpendReply,
  run: async ({ days }, { operations }) => toSpendReply(await operations.reportSpend(days)),
});
