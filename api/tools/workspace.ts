import { z } from 'zod';
import { View } from '../../contract/view';
import { agentTool } from '../dispatch/tool';
import { joinHints } from '../views/advice';
import { machineAdvice } from '../views/machine-advice';
import { viewHint } from '../views/view';
import { advise } from './advise';
import { path, target, toViewRange, viewRange } from './fields';

export const write = agentTool({
  name: 'sandbox.write',
  summary: 'Write {path: text} into /workspace, up to 1 MiB. A file that starts with #! is executable.',
  effect: 'destroys',
  input: { ...target, files: z.record(path, z.string()) },
  output: z.object({ sandbox_uid: z.string(), paths: z.array(z.string()), ...machineAdvice }),
  async run(input, { operations }) {
    const written = await operations.writeWorkspace(input);
    return advise(operations, written, { machines: [written.sandbox_uid] });
  },
});

export const read = agentTool({
  name: 'sandbox.read',
  summary: 'See a folder, text or image in /workspace. After the machine has ended, what was kept of it.',
  effect: 'reads',
  input: { ...target, path: path.optional(), ...viewRange },
  output: View.extend({
    sandbox_uid: z.string(),
    artifact_id: z.string().optional().describe('What holds the file, once the machine has ended.'),
    ...machineAdvice,
  }),
  async run({ sandbox_uid, experiment_id, path = '.', ...range }, { operations }) {
    const named = { sandbox_uid, experiment_id };
    const { view, isStored, ...source } = await operations.viewWorkspace(named, path, toViewRange(range));
    const toMoveIt = isStored
      ? 'artifact.get gives a download_url, and storage.fetch puts its artifact on a machine.'
      : 'Move it with storage.submit, or with sandbox.pull_outputs.';
    const hint = joinHints(isStored && 'The machine has ended, and this is what was kept.', viewHint(view, toMoveIt));
    return advise(operations, { ...source, ...view, hint }, { machines: [source.sandbox_uid], target: named });
  },
});
