/** The scripts that run on a machine, and how they get there. */

import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { assignments, quote } from '../shell';

const SCRIPTS_FOLDER = join(__dirname, '../scripts');
const VERSION_LENGTH = 16;

interface Scripts {
  files: { name: string; text: string }[];
  /** A hash of them all, which names their folder on a machine. */
  version: string;
}

let loaded: Scripts | undefined;

export const readScript = (name: string): string => readFileSync(join(SCRIPTS_FOLDER, name), 'utf8');

function currentScripts(): Scripts {
  if (loaded) return loaded;
  const names = readdirSync(SCRIPTS_FOLDER).filter((name) => !name.startsWith('.'));
  const files = names.sort().map((name) => ({ name, text: readScript(name) }));
  const version = createHash('sha256').update(JSON.stringify(files)).digest('hex').slice(0, VERSION_LENGTH);
  loaded = { files, version };
  return loaded;
}

/** Where this service's scripts are on a machine, given the lease's folder there. */
export const scriptsFolder = (home: string): string => `${home}/lib/${currentScripts().version}`;

/**
 * Standard input for `sh -s` that installs the current scripts. `before` must set `$merv` to the lease's folder, and
 * `after` finds the scripts in `$lib`.
 */
export function installScripts({ before, after = [] }: { before: string[]; after?: string[] }): string {
  const { files, version } = currentScripts();
  const writes = files.map(({ name, text }) => `printf %s ${quote(text)} >"$1"/${quote(name)}`);
  // The shell reads up to the closing brace before it runs anything, so input that was cut short does nothing.
  return [
    '{',
    ...before,
    assignments({ version }),
    `write_scripts() { ${writes.join(' &&\n')}; }`,
    readScript('unpack.sh'),
    ...after,
    '}',
  ].join('\n');
}
