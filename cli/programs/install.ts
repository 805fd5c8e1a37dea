import { randomUUID } from 'node:crypto';
import { mkdirSync, renameSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join, relative } from 'node:path';
import which from 'which';
import { unpackDebian } from './debian';
import { type Program, run } from './program';

const CONDA_CLIENTS = ['micromamba', 'mamba', 'conda'];
const INSTALL_COMMANDS = { 'apt-get': 'sudo apt-get install', dnf: 'sudo dnf install', brew: 'brew install' };
const RETRY_AFTER_MS = 24 * 60 * 60 * 1000;

const isOnPath = (name: string, path = process.env.PATH): boolean => which.sync(name, { nothrow: true, path }) !== null;
const listNames = (programs: Program[]): string => programs.map(({ name }) => name).join(', ');

/** One try at installing some programs together. */
interface Attempt {
  source: 'conda-forge' | 'download' | 'debian';
  programs: Program[];
  /** Fills the new folder `dir`, and gives each program's path in it, in order. */
  install(dir: string): Promise<string[]>;
}

/**
 * Installs into the folder `tools` those of `programs` that are neither on the PATH nor in its `bin`. It tries
 * conda-forge, then the program's makers, then Debian. If one is still missing, the error says what to run.
 */
export async function installMissing(programs: Program[], tools: string): Promise<void> {
  const searchPath = [process.env.PATH, join(tools, 'bin')].join(delimiter);
  const findMissing = (): Program[] => programs.filter(({ name }) => !isOnPath(name, searchPath));
  const failures: string[] = [];

  for (const planAttempts of [fromConda, fromMakers, fromDebian]) {
    const missing = findMissing();
    if (missing.length === 0) return;
    for (const attempt of planAttempts(missing)) {
      const failure = await tryInstall(attempt, tools);
      if (failure !== undefined) failures.push(failure);
    }
  }

  const missing = findMissing();
  if (missing.length === 0) return;
  const why = failures.length > 0 ? ` (${failures.join('; ')})` : '';
  throw new Error(`Could not install ${listNames(missing)}${why}. Run: ${manualInstallCommand(missing)}`);
}

/** For a program that the service can do without. A try takes a while, so one that failed is not repeated for a day. */
export async function installIfPossible(program: Program, tools: string): Promise<void> {
  const failureNote = join(tools, `${program.name}.failed`);
  const failedAt = statSync(failureNote, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (Date.now() - failedAt < RETRY_AFTER_MS) return;
  try {
    await installMissing([program], tools);
  } catch (error) {
    const { message } = error as Error;
    process.stderr.write(`${message}\n`);
    mkdirSync(tools, { recursive: true });
    writeFileSync(failureNote, `${message}\n`);
  }
}

function fromConda(missing: Program[]): Attempt[] {
  const client = CONDA_CLIENTS.find((name) => isOnPath(name));
  if (!client) return [];
  const packaged = missing.filter((program) => program.conda);
  const together = packaged.filter((program) => !program.alone);
  const apart = packaged.filter((program) => program.alone).map((program) => [program]);
  return [together, ...apart].map((programs) => ({
    source: 'conda-forge',
    programs,
    async install(dir) {
      const packages = new Set(programs.flatMap((program) => program.conda ?? []));
      await run(client, ['create', '-y', '-q', '-p', dir, '--override-channels', '-c', 'conda-forge', ...packages]);
      return programs.map(({ name, condaCommand }) => join(dir, 'bin', condaCommand ?? name));
    },
  }));
}

function fromMakers(missing: Program[]): Attempt[] {
  return missing.flatMap((program): Attempt[] => {
    const download = program.install;
    if (!download) return [];
    const install = async (dir: string): Promise<string[]> => {
      mkdirSync(dir);
      return [await download(dir)];
    };
    return [{ source: 'download', programs: [program], install }];
  });
}

function fromDebian(missing: Program[]): Attempt[] {
  if (!isOnPath('apt-get')) return [];
  const programs = missing.filter((program) => program.debian);
  return [{ source: 'debian', programs, install: (dir) => unpackDebian(programs, dir) }];
}

/**
 * Gives the reason if it fails. Each attempt has a new folder and is linked into `bin` last, so one that is cut short
 * or runs twice does no harm.
 */
async function tryInstall({ source, programs, install }: Attempt, tools: string): Promise<string | undefined> {
  if (programs.length === 0) return undefined;
  process.stderr.write(`Installing ${listNames(programs)} (${source}) into ${tools}\n`);
  const bin = join(tools, 'bin');
  const dir = join(tools, `${source}-${randomUUID().slice(0, 8)}`);
  mkdirSync(bin, { recursive: true });
  try {
    const commands = await install(dir);
    for (const [index, { name }] of programs.entries()) {
      symlinkSync(relative(bin, commands[index] as string), `${dir}.link`);
      renameSync(`${dir}.link`, join(bin, name));
    }
    return undefined;
  } catch (error) {
    rmSync(dir, { recursive: true, force: true });
    // fetch says only "fetch failed", and keeps the reason in `cause`.
    const { message, cause } = error as Error;
    return cause instanceof Error ? cause.message : message;
  }
}

function manualInstallCommand(programs: Program[]): string {
  const managers = Object.keys(INSTALL_COMMANDS) as (keyof typeof INSTALL_COMMANDS)[];
  const manager = managers.find((name) => isOnPath(name)) ?? 'apt-get';
  const packages = new Set(programs.flatMap((program) => program.debian ?? []));
  // Fedora's names are Debian's, but for these.
  if (manager === 'dnf' && packages.delete('openssh-client')) packages.add('openssh-clients');
  if (manager === 'dnf' && packages.delete('iproute2')) packages.add('iproute');

  const steps = programs.flatMap((program) => program.byHand ?? []);
  if (packages.size > 0) steps.push(`${INSTALL_COMMANDS[manager]} ${[...packages].join(' ')}`);
  const command = steps.join(' && ');
  if (!packages.has('openssh-server')) return command;
  return `${command}  # This may open port 22. The system's SSH service can be off.`;
}
