import { accessSync, constants, existsSync } from 'node:fs';
import { delimiter, dirname, join, sep } from 'node:path';
import envPaths from 'env-paths';

function packageRoot(dir = __dirname): string {
  return existsSync(join(dir, 'package.json')) ? dir : packageRoot(dirname(dir));
}

function isWritable(dir: string): boolean {
  try {
    accessSync(dir, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Where new programs go. npm replaces a package under node_modules at each upgrade, so nothing is kept there. */
export function toolsDir(): string {
  const root = packageRoot();
  const isCheckout = !root.split(sep).includes('node_modules');
  if (isCheckout && isWritable(root)) return join(root, '.tools');
  return join(envPaths('merv-sandboxes', { suffix: '' }).cache, 'tools');
}

/** Puts the installed programs on the PATH, after the user's own. */
export function usePrograms(): void {
  const installed = [join(packageRoot(), '.tools'), toolsDir()].map((dir) => join(dir, 'bin'));
  const own = process.env.PATH?.split(delimiter) ?? [];
  // sshd is in /usr/sbin, which the PATH of a user who is not root often lacks.
  process.env.PATH = [...new Set([...own, '/usr/sbin', ...installed])].join(delimiter);
}
