import { z } from 'zod';
import { FolderLink, Skipped } from '../../contract/files';
import { SshAccess } from '../../contract/lease';
import { DEFAULT_PULL_PATHS } from '../../operations/files/pull';
import { agentTool } from '../dispatch/tool';
import { joinHints } from '../views/advice';
import { machineAdvice } from '../views/machine-advice';
import { advise } from './advise';
import { paths, publicKey, target } from './fields';

export const pullOutputs = agentTool({
  name: 'sandbox.pull_outputs',
  summary: 'Get an rsync command that copies files from /workspace to your side. It copies nothing itself.',
  effect: 'reads',
  input: {
    ...target,
    paths: paths.optional().describe(`Or patterns. Default: ${DEFAULT_PULL_PATHS.join(', ')}.`),
    public_key: publicKey.optional(),
  },
  output: z.object({
    sandbox_uid: z.string(),
    ssh: SshAccess,
    paths: z.array(z.string()),
    missing: z.array(z.string()),
    skipped: z.array(Skipped),
    links: z.array(FolderLink).describe('Links to folders, which arrive as copies.'),
    command: z.string(),
    ...machineAdvice,
  }),
  async run(input, { operations }) {
    const { writesThroughLinks, ...pull } = await operations.preparePull(input);
    const hint = joinHints(
      'Save ssh.certificate and ssh.known_hosts to files, replace the four <placeholders> in command, and run it.',
      !writesThroughLinks &&
        'Since these paths hold so many links, it refuses a destination that holds a link to a folder.',
    );
    return advise(operations, { ...pull, hint }, { machines: [pull.sandbox_uid] });
  },
});
