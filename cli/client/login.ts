import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import type { SshAccess } from '../../contract/lease';
import { DAY_MS } from '../../contract/limits';
import { COPY_SSH_OPTIONS, SSH_OPTIONS } from '../../machine/ssh/command-lines';
import { findDataDir } from '../data-dir';
import { requireProgram, runQuietly } from '../programs/external';

/** ssh runs in this folder and is given relative names, since it would expand a `%` or split a space in a full path. */
export const sshFolder = (): string => join(findDataDir(), 'ssh');

const KEY_FILE = 'key/id_ed25519';
/** Starts the name of each file that tells plain ssh how to reach one name. */
export const HOST_FILE_PREFIX = 'host_';

/** The command line's own key, made on first use. Without a certificate it opens nothing. */
export async function ensurePublicKey(): Promise<string> {
  const folder = sshFolder();
  const file = join(folder, `${KEY_FILE}.pub`);
  if (!existsSync(file)) {
    const keygen = [requireProgram('ssh-keygen'), '-q', '-t', 'ed25519', '-N', '', '-C', 'merv-sandboxes'];
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    // Both halves are moved into place together, so that two commands which start at once agree on one key.
    const fresh = mkdtempSync(join(folder, 'new-'));
    try {
      await runQuietly('Cannot make an SSH key', [...keygen, '-f', 'id_ed25519'], { cwd: fresh });
      renameSync(fresh, join(folder, 'key'));
    } catch (error) {
      if (!existsSync(file)) throw error;
    } finally {
      rmSync(fresh, { recursive: true, force: true });
    }
  }
  return readFileSync(file, 'utf8');
}

export interface Login {
  /** The folder to run ssh in. The three file names are relative to it. */
  cwd: string;
  key: string;
  certificate: string;
  knownHosts: string;
  /** The arguments of ssh, up to the destination. None has a space, so rsync's -e can take them unquoted. */
  options: string[];
  /** The same, for a connection that only moves data. */
  copyOptions: string[];
}

/** Saves a fresh certificate and the machine's host key. The user's own known_hosts is never touched. */
export function saveLogin(sandbox_uid: string, ssh: SshAccess): Login {
  const cwd = sshFolder();
  const certificate = `${sandbox_uid}.cert`;
  const knownHosts = `${sandbox_uid}.hosts`;
  forgetOldLogins(cwd);
  writeAtomically(join(cwd, certificate), ssh.certificate);
  writeAtomically(join(cwd, knownHosts), ssh.known_hosts);
  const settings = [
    `CertificateFile=${certificate}`,
    `UserKnownHostsFile=${knownHosts}`,
    'BatchMode=yes',
    ...SSH_OPTIONS,
  ];
  const options = ['-p', String(ssh.port), '-i', KEY_FILE, ...settings.flatMap((setting) => ['-o', setting])];
  const copyOptions = [...options, ...COPY_SSH_OPTIONS.flatMap((setting) => ['-o', setting])];
  return { cwd, key: KEY_FILE, certificate, knownHosts, options, copyOptions };
}

/** Another command may be reading the file for its own login at this moment. */
export function writeAtomically(file: string, line: string): void {
  const fresh = `${file}.${process.pid}`;
  writeFileSync(fresh, `${line}\n`, { mode: 0o600 });
  renameSync(fresh, file);
}

function forgetOldLogins(folder: string): void {
  const isLogin = (name: string): boolean => name.startsWith('sbx_') || name.startsWith(HOST_FILE_PREFIX);
  for (const name of readdirSync(folder).filter(isLogin)) {
    const savedAt = statSync(join(folder, name), { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
    if (savedAt < Date.now() - DAY_MS) rmSync(join(folder, name), { force: true });
  }
}
