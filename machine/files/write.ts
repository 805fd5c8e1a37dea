import { invalid, Refusal } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import { withUnixLineEnds } from '../../contract/line-ends';
import { quote } from '../shell';
import type { Machine } from '../ssh/pool';
import { throwAsRefusal } from './destination';
import { workspacePath } from './paths';

const WRITE_MS = 30_000;
const LONGEST_NAME_BYTES = 255;

/**
 * Each text by its path within the workspace. It refuses what can be seen to be wrong without a machine, so call it
 * before renting one for the files.
 */
export function checkFiles(workdir: string, files: Record<string, string>): Map<string, string> {
  const given = Object.entries(files);
  const bytes = given.reduce((sum, [, text]) => sum + Buffer.byteLength(text), 0);
  if (bytes > LIMITS.writeBytes || given.length > LIMITS.filesPerWrite) {
    const limit = `at most ${LIMITS.filesPerWrite} files and 1 MiB in all`;
    throw new Refusal('too_large', `files: give ${limit}. Send more with storage.submit.`, { field: 'files' });
  }

  const texts = new Map<string, string>();
  for (const [typed, text] of given) {
    const path = workspacePath(workdir, typed, 'files');
    const shown = JSON.stringify(typed.slice(0, 300));
    if (path === '.' || typed.endsWith('/')) throw invalid('files', `${shown} names a folder, and not a file.`);
    if (path.split('/').some((name) => Buffer.byteLength(name) > LONGEST_NAME_BYTES) || path.includes('\0'))
      throw invalid('files', `${shown} has a NUL, or a name of more than ${LONGEST_NAME_BYTES} bytes.`);
    if (texts.has(path)) throw invalid('files', `${shown} is given twice.`);
    // The kernel would take the CR of the first line for part of the interpreter's name.
    texts.set(path, text.startsWith('#!') ? withUnixLineEnds(text) : text);
  }
  for (const path of texts.keys()) {
    const folders = [...path.matchAll(/\//g)].map((slash) => path.slice(0, slash.index));
    const both = folders.find((folder) => texts.has(folder));
    if (both) throw invalid('files', `${JSON.stringify(both)} is given as a file and as a folder.`);
  }
  return texts;
}

/**
 * Writes texts into the workspace, and gives their paths within it. Folders are made, each file appears whole, and one
 * that starts with `#!` is executable. If any path is refused, nothing is written. It is safe to repeat.
 */
export async function writeFiles(machine: Machine, workdir: string, files: Record<string, string>): Promise<string[]> {
  const texts = checkFiles(workdir, files);
  const checks = [...texts.keys()].map((path) => `check ${quote(path)}`);
  const writes = [...texts].map(([path, text]) => `put ${quote(path)} ${quote(text)}`);
  const stdin = ['{ :', ...checks, ...writes, '}'].join('\n');
  await machine.call('files', ['write', workdir], { stdin, timeoutMs: WRITE_MS }).catch(throwAsRefusal);
  return [...texts.keys()];
}
