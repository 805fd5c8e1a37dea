import { spawn } from 'node:child_process';
import { saveLogin } from '../client/login';
import { findMachine } from '../client/names';
import { PatientClient } from '../client/patient-client';
import { awaitRunning } from '../client/waiting';
import { splitAtDashes, toShellLine } from '../flags';
import { awaitExitCode, requireProgram } from '../programs/external';

/** Takes `8888` and `9000:8888`. Anything else goes to ssh as it is, so its full form works too. */
function toForwardArguments(typed: string): string[] {
  const match = /^(?:(\d+):)?(\d+)$/.exec(typed.trim());
  if (!match) return ['-L', typed];
  const [, local, remote] = match;
  return ['-L', `${local ?? remote}:localhost:${remote}`];
}

export async function ssh(
  words: string[],
  { forward = [], tty }: { forward?: string[]; tty?: boolean },
): Promise<void> {
  const { before, after } = splitAtDashes(words);
  if (before.length > 1) throw new Error('Put -- before the command: merv-sandboxes ssh [machine] -- nvidia-smi');
  const program = requireProgram('ssh');
  const client = new PatientClient();
  const machine = await awaitRunning(client, await findMachine(client, before[0]));
  const { cwd, options } = saveLogin(machine.sandbox_uid, machine.ssh);
  const args = [...options, ...forward.flatMap(toForwardArguments)];
  if (tty) args.push('-t');
  args.push('-l', machine.ssh.user, '--', machine.ssh.host);
  if (after.length > 0) args.push(toShellLine(after));
  process.exitCode = await awaitExitCode(spawn(program, args, { cwd, stdio: 'inherit' }));
}
