import { z } from 'zod';
import { LIMITS } from '../../contract/limits';
import { Sample } from '../../contract/usage';
import { agentTool } from '../dispatch/tool';
import { machineAdvice } from '../views/machine-advice';
import { advise } from './advise';
import { id, target } from './fields';

export const usage = agentTool({
  name: 'sandbox.usage',
  summary:
    "A machine's CPU, memory, disk and GPU use over time, or during one job. Each point has its stretch's peaks.",
  effect: 'reads',
  input: {
    ...target,
    job_id: id.optional(),
    points: z
      .int()
      .min(1)
      .default(20)
      .transform((points) => Math.min(points, LIMITS.listLength)),
  },
  output: z.object({ sandbox_uid: z.string(), samples: z.array(Sample), ...machineAdvice }),
  async run(input, { operations }) {
    const { sandbox_uid, samples } = await operations.readUsage(input);
    const hint =
      samples.length === 0 ? 'No sample was taken in that time. A running machine gives 3 or 4 a minute.' : undefined;
    return advise(operations, { sandbox_uid, samples, hint }, { machines: [sandbox_uid] });
  },
});
