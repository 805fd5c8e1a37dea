import { z } from 'zod';
import { Refusal } from '../../contract/errors';
import { Skipped } from '../../contract/files';
import { DATASET_FOLDER, SshAccess } from '../../contract/lease';
import type { MachineAccess } from '../../contract/machine';
import { pullCommand } from '../../machine/commands';
import { workspacePath } from '../../machine/paths';
import { select } from '../../machine/selection';
import { machineOf, requireRunning } from '../target';
import { agentTool } from '../tool';
import { askerOf, sshFor } from '../views/lease';
import { advice, paths, publicKey, target } from './fields';

const USUAL_PATHS = ['results', 'figures', 'report.md', 'graph.json', 'metrics.json', 'results.json'];

export const pullOutputs = agentTool({
  name: 'sandbox.pull_outputs',
  summary: 'Get an rsync command that copies files from /workspace to your side. It copies nothing itself.',
  effect: 'reads',
  input: {
    ...target,
    paths: paths.optional().describe(`Default: ${USUAL_PATHS.join(', ')}.`),
    public_key: publicKey.optional(),
  },
  output: z.object({
    sandbox_uid: z.string(),
    ssh: SshAccess,
    paths: z.array(z.string()),
    missing: z.array(z.string()),
    skipped: z.array(Skipped),
    command: z.string(),
    ...advice,
  }),
  async run(input, context) {
    const asker = askerOf(input);
    const lease = await requireRunning(context, await machineOf(context, input));
    const { workdir, machine } = lease;
    const named = [...new Set(input.paths?.map((path) => workspacePath(workdir, path, 'paths')))];
    const selection = await select(
      machine,
      workdir,
      named.length ? named : USUAL_PATHS,
      `${workdir}/${DATASET_FOLDER}`,
    );
    const { missing, skipped } = selection;
    if (selection.paths.length === 0 && skipped.length === 0) {
      throw new Refusal(
        'not_found',
        `None of these exists in ${workdir}: ${JSON.stringify(missing).slice(0, 500)}. Name others in paths.`,
        { missing },
      );
    }
    return {
      sandbox_uid: lease.id,
      ssh: await sshFor(context, lease, asker),
      paths: selection.paths,
      missing: named.length ? missing : [],
      skipped,
      command: pullCommand(lease.access as MachineAccess, selection),
      hint: 'Save ssh.certificate and ssh.known_hosts to files, replace the four <placeholders> in command, and run it.',
    };
  },
});
