import { existsSync, statSync } from 'node:fs';
import { basename, dirname, posix, relative, resolve } from 'node:path';
import { isWithin, machinePath, pattern } from '../../machine/paths';
import { quote } from '../../machine/shell';
import { requireProgram, runQuietly } from './external';
import type { JsonFlag } from './flags';
import { some } from './format';
import { Gateway } from './gateway';
import { saveLogin } from './login';
import { findMachine, isId, type Target } from './names';
import { showCopying } from './rsync';
import { printJson, say, stopProgress } from './terminal';
import { awaitRunning } from './waiting';

interface PushFlags {
  to?: string;
  all?: boolean;
}

/** Apart from the copy itself, so that `run` can refuse before it rents. */
export function checkPush(paths: string[]): void {
  const missing = paths.filter((path) => !existsSync(path));
  if (missing.length > 0) throw new Error(`There is no "${some(missing)}" here to push. Check the path.`);
  requireProgram('ssh');
  requireProgram('rsync');
}

/** Git itself is asked, because rsync reads a .gitignore differently. Without git, or outside a repository, it is none. */
async function ignoredIn(folder: string): Promise<string[]> {
  let listed = '';
  const onOutput = (text: string): void => {
    listed += text;
  };
  const command = ['git', 'ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--directory'];
  await runQuietly('git', command, { cwd: folder, onOutput }).catch(() => {});
  const paths = listed.split('\0').filter(Boolean);
  // A folder that is itself ignored was named on purpose.
  return paths.includes('./') ? [] : paths.map((path) => path.replace(/\/$/, ''));
}

/** A path under this folder keeps its place, as in a pull. Any other arrives under its own name. */
export async function pushTo(gateway: Gateway, target: Target, paths: string[], { to = '.', all }: PushFlags = {}) {
  const left_out: string[] = [];
  for (const path of paths) {
    const { sandbox_uid, ssh, workdir } = await awaitRunning(gateway, target);
    const { cwd, options } = saveLogin(sandbox_uid, ssh);
    const source = resolve(path);
    const isFolder = statSync(source).isDirectory();
    const [base, name] = isWithin(process.cwd(), source)
      ? [process.cwd(), relative('.', source)]
      : [dirname(source), basename(source)];
    const ignored = isFolder && !all ? (await ignoredIn(source)).map((each) => posix.join(name, each)) : [];
    const excludes = all || !isFolder ? [] : ['.git', ...ignored.map((each) => `/${pattern(each)}`)];
    // The folder travels in the remote command, because each version of rsync quotes a destination in its own way.
    const folder = quote(machinePath(workdir, workdir, to, '--to'));
    const command = [
      ...['rsync', '-rltzRO', '--progress', '--from0', '--exclude-from=-', '-e', ['ssh', ...options].join(' ')],
      ...(isFolder ? [] : ['--copy-links']),
      `--rsync-path=mkdir -p ${folder} && cd ${folder} && rsync`,
      `${base}/./${name}${isFolder && name ? '/' : ''}`,
      `${ssh.user}@${ssh.host.includes(':') ? `[${ssh.host}]` : ssh.host}:./`,
    ];
    const input = excludes.map((each) => `${each}\0`).join('');
    await runQuietly(`Could not push ${path}`, command, { cwd, input, onOutput: showCopying(`Pushing "${path}"`) });
    stopProgress();
    left_out.push(...ignored);
  }
  say(`Pushed ${some(paths)}${left_out.length ? `, without what git ignores (${some(left_out)})` : ''}`);
  return { sandbox_uid: target.sandbox_uid, paths, left_out };
}

export async function push(words: string[], flags: PushFlags & JsonFlag & { machine?: string }): Promise<void> {
  const [name, ...paths] = isId('sbx', words[0]) && words.length > 1 ? words : [flags.machine, ...words];
  checkPush(paths as string[]);
  const gateway = new Gateway();
  const pushed = await pushTo(gateway, await findMachine(gateway, name), paths as string[], flags);
  if (flags.json) printJson(pushed);
}
