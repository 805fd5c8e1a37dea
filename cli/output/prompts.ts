import { signalExitCode } from './terminal';

// Questions on a terminal. They are written to standard error, and each library loads only when it is needed.

export async function askYesOrNo(message: string): Promise<boolean> {
  const { default: confirm } = await import('@inquirer/confirm');
  return confirm({ message, default: false }, { output: process.stderr }).catch(exitOnCtrlC);
}

export async function askHidden(message: string): Promise<string> {
  const { default: password } = await import('@inquirer/password');
  return password({ message }, { output: process.stderr }).catch(exitOnCtrlC);
}

/** A prompt reads Ctrl-C as a key, so it arrives as an error and not as a signal. */
function exitOnCtrlC(error: Error): never {
  if (error.name === 'ExitPromptError') process.exit(signalExitCode('SIGINT'));
  throw error;
}
