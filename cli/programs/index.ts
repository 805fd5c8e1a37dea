import { toolsDir, usePrograms } from './folders';
import { installIfPossible, installMissing } from './install';
import type { Program } from './program';
import { temporalCli } from './temporal';

export { type Program, usePrograms };

/** What the `local` provider and its callers need. It runs only on Linux. */
const forLocalMachines: Program[] = [
  {
    name: 'sshd',
    conda: 'openssh',
    debian: 'openssh-server',
    debianHelpers: ['openssh-sftp-server'],
    helpers: ['sshd-session', 'sshd-auth', 'sftp-server'],
  },
  ...['ssh', 'ssh-keygen', 'ssh-keyscan', 'scp'].map((name) => ({ name, conda: 'openssh', debian: 'openssh-client' })),
  { name: 'rsync', conda: 'rsync', debian: 'rsync' },
  { name: 'bwrap', conda: 'bubblewrap', debian: 'bubblewrap' },
];

/** Gives a local machine a network of its own. Some systems have no package of it, and the clouds work without. */
const pasta: Program = { name: 'pasta', conda: 'passt', debian: 'passt' };
/** Closes clouds' metadata services in that network. Only a small container image lacks it. */
const ip: Program = { name: 'ip', debian: 'iproute2' };

/** Puts the service's programs, and those in `also`, on the PATH. If it cannot, the error is the command to run. */
export async function ensurePrograms({ also = [] }: { also?: Program[] } = {}): Promise<void> {
  usePrograms();
  const isLinux = process.platform === 'linux';
  await installMissing([temporalCli(), ...(isLinux ? forLocalMachines : []), ...also], toolsDir());
  if (isLinux) for (const program of [pasta, ip]) await installIfPossible(program, toolsDir());
}
