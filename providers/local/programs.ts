import { execFile } from 'node:child_process';
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';
import { ProviderError } from '../provider';

export const run = promisify(execFile);
export const isRoot = () => process.getuid?.() === 0;

/** Programs from outside the host's /usr appear here, so that the path to them gives away no home folder. */
const PREFIX = '/opt/host';
export const MACHINE_PATH = `/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:${PREFIX}/bin`;

/** The full path of a program on the PATH. */
export function program(name: string): string {
  const path = which.sync(name, { nothrow: true });
  if (path) return resolve(path);
  throw new ProviderError(
    'invalid',
    `The local provider needs ${name}, which is not on the PATH. Install it, or run "npm run setup".`,
  );
}

export interface MachinePrograms {
  /** Arguments for bubblewrap. */
  mounts: string[];
  /** Its path inside the machine. */
  sshd: string;
  /** Lines of sshd_config that depend on the installation. */
  sshdOptions: string[];
}

const isInSystemFolder = (path: string) => /^(\/usr(\/local)?)?\/(s?bin|lib\w*)\//.test(path);
let knownPrograms: MachinePrograms | undefined;

/** What a machine needs beyond the host's /usr: single programs and their libraries, never the folders around them. */
export async function machinePrograms(): Promise<MachinePrograms> {
  if (knownPrograms) return knownPrograms;
  /** By path inside the machine. */
  const hostPaths = new Map<string, string>();
  /** Makes a host's file visible in the machine, and gives its path there. */
  const addFile = (path: string, folder: string) => {
    if (isInSystemFolder(path)) return path;
    const inside = join(PREFIX, folder, basename(path));
    hostPaths.set(inside, path);
    return inside;
  };
  for (const name of ['rsync', 'ssh-keygen', 'scp']) addFile(realpathSync(program(name)), 'bin');

  const sshd = realpathSync(program('sshd'));
  // A newer sshd shuts out an address after failed logins, and here all callers share one. An older one refuses the option.
  const hasPenalties = readFileSync(sshd).includes('persourcepenalties');
  const sshdOptions = hasPenalties ? ['PerSourcePenalties no'] : [];
  for (const [option, name] of Object.entries({ SshdSessionPath: 'sshd-session', SshdAuthPath: 'sshd-auth' })) {
    const helper = join(dirname(sshd), '..', 'libexec', name);
    if (existsSync(helper)) sshdOptions.push(`${option} ${addFile(helper, 'libexec')}`);
  }
  // A certificate's forced command cannot reach sshd's built-in server, and scp needs one.
  const sftp = ['libexec', 'lib/openssh', 'libexec/openssh', 'lib/ssh']
    .map((folder) => join(dirname(sshd), '..', folder, 'sftp-server'))
    .find((path) => existsSync(path));
  sshdOptions.push(`Subsystem sftp ${sftp ? addFile(sftp, 'libexec') : 'internal-sftp'}`);
  const sshdInside = addFile(sshd, 'bin');

  for (const library of await findLibraries([...hostPaths.values()])) addFile(library, 'lib');
  const mounts = [...hostPaths].flatMap(([inside, path]) => ['--ro-bind', path, inside]);
  knownPrograms = { mounts, sshd: sshdInside, sshdOptions };
  return knownPrograms;
}

async function findLibraries(paths: string[]): Promise<string[]> {
  if (paths.length === 0) return [];
  const { stdout } = await run(program('ldd'), paths);
  return stdout.match(/(?<==> )\/.*(?= \(0x)/g) ?? [];
}
