import { setTimeout as sleep } from 'node:timers/promises';
import type { Endpoint, MachineAccess, NoticeSource } from '../../contract/machine';
import { assignments, quote, quoteWords } from '../shell';
import { Connection, type Login, runCommand } from '../ssh/connection';
import type { Keys } from '../ssh/keys';
import { normalizePublicKey } from '../ssh/public-key';
import { backstopArguments, type MachineBackstop } from './backstop';
import { parseGpuCount } from './gpus';
import { configureNotice } from './notice';
import { installScripts, readScript, scriptsFolder } from './scripts';

const INSTALL_MS = 240_000;
const FIRST_RELOAD_PAUSE_MS = 20;
const LONGEST_RELOAD_PAUSE_MS = 2000;
/** As in `scripts/install`. */
const EXIT_BUSY = 75;
const EXIT_UNFIT = 78;

/** The machine let the service in, and then could not be set up. With `isFinal`, it never can be. */
export class SetUpFailed extends Error {
  override readonly name = 'SetUpFailed';

  constructor(
    message: string,
    readonly isFinal = false,
  ) {
    super(message);
  }
}

/** The user data of every cloud that takes any. Its one secret, the host key, is void after the first login. */
export function bootScript(keys: Keys, uid: string, user: string, backstop: MachineBackstop | null): string {
  const hostKey = keys.bootHost(uid);
  const values = assignments({
    user,
    service_key: keys.service(uid).publicKey,
    host_key: hostKey.privateKey(),
    host_public_key: hostKey.publicKey,
    backstop_script: backstop ? readScript('backstop') : '',
    backstop_arguments: backstop ? backstopArguments(backstop, 0).join(' ') : '',
  });
  // A function, because `replace` would read a `$` in plain text as a pattern.
  return readScript('boot.sh').replace('# VALUES', () => values);
}

export interface Bootstrap {
  uid: string;
  endpoint: Endpoint;
  /** False where the cloud takes no user data, so the host key is pinned at first contact. */
  ranBootScript: boolean;
  /** On one of the owner's own machines: the folder under `~/.merv` that its provider made for the lease. */
  borrowedAs?: string;
  /** For a spot machine whose cloud gives notice. Without it, the machine asks no address for one. */
  notice?: NoticeSource;
  /** The host key that the provider or an earlier attempt pinned. */
  pinned: string | undefined;
  /** Called before the machine is made to depend on what it is given. */
  save(access: MachineAccess): Promise<void>;
}

/** What `scripts/install` found and made. */
interface Installation {
  home: string;
  workdir: string;
  gpus: number | null;
  /** The key that replaces the one from user data. Null on a machine that took no user data. */
  newHostKey: string | null;
}

/** Installs and tests the runner, lets certificates in, and leaves the machine with a host key of its own. */
export async function bootstrap(keys: Keys, plan: Bootstrap): Promise<{ workdir: string; gpus: number | null }> {
  const { uid, endpoint } = plan;
  const login: Login = { ...endpoint, privateKey: keys.service(uid).privateKey(), hostKeys: knownHostKeys(keys, plan) };
  const connection = await Connection.open(login);
  try {
    if (!login.hostKeys) await plan.save({ ...endpoint, hostKey: connection.hostKey });
    const { home, workdir, gpus, newHostKey } = await install(connection, plan, keys.authority(uid).publicKey);

    const hostKey = newHostKey ?? connection.hostKey;
    await plan.save({ ...endpoint, hostKey, home });
    if (hostKey !== connection.hostKey) {
      await runSetupStep(connection, `exec ${quote(`${scriptsFolder(home)}/hostkey`)} use`);
      await awaitHostKey({ ...login, hostKeys: [hostKey] });
    }
    return { workdir, gpus };
  } finally {
    connection.close();
  }
}

/** The keys that the machine may show. Null if none is known yet. */
function knownHostKeys(keys: Keys, { uid, pinned, ranBootScript, borrowedAs }: Bootstrap): string[] | null {
  if (borrowedAs && !pinned) throw new Error('The host has no pinned key.');
  const known: string[] = [];
  if (pinned) known.push(pinned);
  if (ranBootScript) known.push(keys.bootHost(uid).publicKey);
  return known.length > 0 ? known : null;
}

async function install(connection: Connection, plan: Bootstrap, authority: string): Promise<Installation> {
  const { uid, ranBootScript, borrowedAs, notice } = plan;
  const args = [uid, authority, ranBootScript ? 'yes' : 'no', borrowedAs ? 'yes' : 'no'];
  const installer = installScripts({
    before: [
      `merv=$HOME/.merv/${quote(borrowedAs ?? uid)}`,
      'mkdir -p "$merv/bin" "$merv/lib" && chmod 700 "$merv" || exit',
      ...(notice ? [configureNotice(notice, uid)] : []),
    ],
    after: [`exec "$lib/install" ${quoteWords(args)} </dev/null`],
  });
  const printed = await runSetupStep(connection, 'exec sh -s', installer);

  const readFact = (name: string): string => new RegExp(`^${name} (.*)$`, 'm').exec(printed)?.[1] ?? '';
  const home = readFact('home');
  const workdir = readFact('workdir');
  const gpus = readFact('gpus');
  const hostKey = readFact('hostkey');
  const lacksHostKey = ranBootScript && !hostKey;
  if (!home || !workdir || lacksHostKey) throw new SetUpFailed('The installer did not finish.');
  return {
    home,
    workdir,
    gpus: parseGpuCount(gpus),
    newHostKey: ranBootScript ? normalizePublicKey(hostKey) : null,
  };
}

async function runSetupStep(connection: Connection, command: string, stdin?: string): Promise<string> {
  const { code, stdout, stderr } = await runCommand(connection, command, { stdin, timeoutMs: INSTALL_MS });
  if (code === 0) return stdout.toString();
  if (code === EXIT_BUSY) throw new Error(`The machine is busy: ${stderr.slice(-300)}`);
  throw new SetUpFailed(`Setting the machine up failed: ${stderr.slice(-300) || `exit ${code}`}`, code === EXIT_UNFIT);
}

/** Waits until the machine shows the login's host key, since sshd takes a moment to reload. */
async function awaitHostKey(login: Login): Promise<void> {
  for (let pauseMs = FIRST_RELOAD_PAUSE_MS; ; pauseMs *= 2) {
    try {
      const connection = await Connection.open(login);
      connection.close();
      return;
    } catch (error) {
      if (pauseMs > LONGEST_RELOAD_PAUSE_MS) throw error;
      await sleep(pauseMs);
    }
  }
}
