import { z } from 'zod';
import { Refusal } from '../../contract/errors';
import { ExperimentStatus } from '../../contract/project';
import { agentTool } from '../dispatch/tool';
import { ExperimentReply, ListedExperiment, toExperimentReply, toListedExperiment } from '../views/experiment';
import { id, nextPage, numberedPage, paging } from './fields';

export const experimentGet = agentTool({
  name: 'experiment.get',
  summary: "An experiment's status, machines, cost and events.",
  effect: 'reads',
  input: { experiment_id: id },
  output: ExperimentReply,
  run: async ({ experiment_id }, { operations }) => toExperimentReply(await operations.readExperiment(experiment_id)),
});

export const experimentList = agentTool({
  name: 'experiment.list',
  summary: 'Experiments, most recently used first, with cost and live machines.',
  effect: 'reads',
  input: { status: ExperimentStatus.optional(), limit: paging.limit, page: numberedPage },
  output: z.object({ experiments: z.array(ListedExperiment), next_page: nextPage }),
  async run({ status, limit, page = 0 }, { operations }) {
    const { items, next_page } = await operations.listExperiments({ status, limit, offset: page });
    return { experiments: items.map(toListedExperiment), next_page };
  },
});

export const experimentTransition = agentTool({
  name: 'experiment.transition',
  summary:
    'Complete an experiment, or put a rerun on record with retry_running and evidence. It starts and ends no machine.',
  effect: 'writes',
  input: {
    experiment_id: id,
    transition: z.enum(['approve', 'complete', 'retry_running']),
    evidence: z.union([z.string(), z.record(z.string(), z.unknown())], 'give text or an object.').optional(),
  },
  output: ExperimentReply,
  async run(input, { operations, caller, noteChanges }) {
    if (input.transition === 'approve' && !caller.admin) {
      throw new Refusal('forbidden', 'Only the admin key can approve. Ask the operator.');
    }
    const { changed, ...report } = await operations.transitionExperiment(input);
    noteChanges(changed);
    return toExperimentReply(report);
  },
});
