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
import { SSH_OPTIONS } from '../../machine/commands';
import { dataDirOf } from '../settings';
import { requireProgram, runQuietly } from './external';

/** ssh runs in this folder and is given relative names, since it would expand a `%` or split a space in a full path. */
export const sshFolder = (): string => join(dataDirOf(), 'ssh');

const KEY = 'key/id_ed25519';

/** The command line's own key, made on first use. Without a certificate it opens nothing. */
export async function publicKey(): Promise<string> {
  const folder = sshFolder();
  const file = join(folder, `${KEY}.pub`);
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
  cwd: string;
  key: string;
  certificate: string;
  knownHosts: string;
  /** For ssh, up to the destination. None has a space. */
  options: string[];
}

/** Saves a fresh certificate and the machine's host key. The user's own known_hosts is never touched. */
export function saveLogin(sandbox_uid: string, ssh: SshAccess): Login {
  const cwd = sshFolder();
  const [certificate, knownHosts] = [`${sandbox_uid}.cert`, `${sandbox_uid}.hosts`];
  forgetOldLogins(cwd);
  for (const [name, text] of [
    [certificate, ssh.certificate],
    [knownHosts, ssh.known_hosts],
  ] as const) {
    const fresh = join(cwd, `${name}.${process.pid}`);
    writeFileSync(fresh, `${text}\n`, { mode: 0o600 });
    renameSync(fresh, join(cwd, name));
  }
  const own = [`CertificateFile=${certificate}`, `UserKnownHostsFile=${knownHosts}`, 'BatchMode=yes'];
  const options = [...own, ...SSH_OPTIONS].flatMap((option) => ['-o', option]);
  return { cwd, key: KEY, certificate, knownHosts, options: ['-p', String(ssh.port), '-i', KEY, ...options] };
}

function forgetOldLogins(folder: string): void {
  for (const name of readdirSync(folder).filter((each) => each.startsWith('sbx_'))) {
    const savedAt = statSync(join(folder, name), { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
    if (savedAt < Date.now() - DAY_MS) rmSync(join(folder, name), { force: true });
  }
}
