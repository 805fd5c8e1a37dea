import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import which from 'which';
import { signalExitCode } from '../output/terminal';
import { usePrograms } from './folders';

/** The programs of this computer that the commands run, each with the package that has it. */
export const EXTERNAL_PROGRAMS = { ssh: 'OpenSSH', 'ssh-keygen': 'OpenSSH', rsync: 'rsync' };

const COMPLAINT_CHARS = 300;

/** Gives the program's path, or says how to install it. */
export function requireProgram(name: keyof typeof EXTERNAL_PROGRAMS): string {
  usePrograms();
  const path = which.sync(name, { nothrow: true });
  if (path) return path;
  throw new Error(`${name} is not on the PATH. Install ${EXTERNAL_PROGRAMS[name]} with your system's package manager.`);
}

/** Gives the exit code as a shell would. If this process exits first, the child is killed. */
export async function awaitExitCode(child: ChildProcess): Promise<number> {
  const killChild = (): boolean => child.kill();
  process.once('exit', killChild);
  try {
    const [code, signal] = await once(child, 'close');
    return code ?? signalExitCode(signal);
  } finally {
    process.off('exit', killChild);
  }
}

interface Options extends Pick<SpawnOptions, 'cwd'> {
  input?: string;
  onOutput?(text: string): void;
}

/** Like `runQuietly`, and gives what the program printed, which is records that each end in a NUL. */
export async function readRecords(failure: string, command: string[], options: Options): Promise<string[]> {
  const parts: string[] = [];
  await runQuietly(failure, command, { ...options, onOutput: (text) => parts.push(text) });
  return parts.join('').split('\0').slice(0, -1);
}

/** What a program prints, or null if it fails or is not installed. */
export async function askProgram(...command: string[]): Promise<string | null> {
  const parts: string[] = [];
  return runQuietly('It failed', command, { onOutput: (text) => parts.push(text) }).then(
    () => parts.join(''),
    () => null,
  );
}

/** Runs a program unseen. If it fails, the error is `failure` and the start of the program's own complaint. */
export async function runQuietly(
  failure: string,
  [program = '', ...args]: string[],
  { cwd, input, onOutput }: Options = {},
): Promise<void> {
  const child = spawn(program, args, { cwd });
  let complaint = '';
  // A program may exit without reading its input. Its exit code tells whether that was a failure.
  child.stdin.on('error', () => {}).end(input);
  child.stdout.setEncoding('utf8').on('data', (text: string) => onOutput?.(text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    complaint = (complaint + text).slice(0, COMPLAINT_CHARS);
  });
  const code = await awaitExitCode(child);
  if (code === 0) return;
  const firstLine = complaint.trim().split('\n')[0]?.trim();
  throw new Error(`${failure}: ${firstLine || `exit code ${code}`}`);
}
