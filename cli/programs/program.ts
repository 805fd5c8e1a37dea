import { execFile } from 'node:child_process';
import { stripVTControlCharacters } from 'node:util';

const MAX_OUTPUT_BYTES = 64 * 1024 * 1024;

/** A program that the service or its tests need, with the ways to install it. */
export interface Program {
  /** The command. */
  name: string;
  /** Its conda-forge package, or several that it needs beside it. */
  conda?: string | string[];
  /** What the command is called in that package, if not `name`. */
  condaCommand?: string;
  /** Gets a conda environment of its own, so that its many dependencies do not force old versions of other programs. */
  alone?: boolean;
  /** Its Debian package. */
  debian?: string;
  /** The Debian packages of its helpers, where they are packed apart. */
  debianHelpers?: string[];
  /** Programs that it starts, in the versions that have them. They go to `../libexec`, as on conda-forge. */
  helpers?: string[];
  /** Installs it from its makers into the empty folder `dir`, and gives the command's path. */
  install?(dir: string): Promise<string>;
  /** What the user can run when all that fails, if it has no Debian package. */
  byHand?: string;
}

/** Gives the command's output. If it fails, the error is the line of its output that best says why. */
export function run(command: string, args: string[], cwd?: string): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(command, args, { cwd, env: process.env, maxBuffer: MAX_OUTPUT_BYTES }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const lines = (stripVTControlCharacters(`${stdout}\n${stderr}`).trim() || error.message).split('\n');
      const complaint = lines.find((line) => /^\W*(E:|error|critical)/i.test(line)) ?? lines.at(-1);
      reject(new Error(`${command}: ${complaint?.trim()}`));
    });
  });
}
