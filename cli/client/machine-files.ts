import { DATASET_FOLDER } from '../../contract/lease';
import { COPIED_LIST } from '../../contract/rescue';
import { type Facts, parseFacts } from '../../machine/files/facts';
import { quote, quoteWords } from '../../machine/shell';
import { readRecords, requireProgram } from '../programs/external';
import { saveLogin } from './login';
import type { RunningMachine } from './waiting';

// What the command line asks about a machine's files, over its own SSH login.

export interface PathOnMachine {
  kind: 'folder' | 'link_to_folder' | 'other';
  /** Empty if it is no link. */
  linkTarget: string;
}

/** Prints three records for each of its arguments that exists: the path, its kind and its link's target. */
const INSPECT_PATHS = String.raw`for path; do
  [ -e "./$path" ] || continue
  if [ -L "./$path" ]; then
    if [ -d "./$path" ]; then kind=link_to_folder; else kind=other; fi
    printf '%s\0%s\0' "$path" "$kind"
    readlink -z "./$path"
  else
    if [ -d "./$path" ]; then kind=folder; else kind=other; fi
    printf '%s\0%s\0\0' "$path" "$kind"
  fi
done`;

/** Says what each of these paths under `folder` is. One that does not exist, or is a dead link, is not in the answer. */
export async function inspectPaths(
  machine: RunningMachine,
  folder: string,
  paths: string[],
): Promise<Map<string, PathOnMachine>> {
  const found = new Map<string, PathOnMachine>();
  const asked = paths.filter((path) => path !== '.');
  if (asked.length === 0) return found;
  const script = `cd ${quote(folder)} 2>/dev/null || exit 0; xargs -0 sh -c ${quote(INSPECT_PATHS)} sh`;
  const records = await runScript('Could not push', machine, script, asked.map((path) => `${path}\0`).join(''));
  for (let index = 0; index < records.length; index += 3) {
    const [path = '', kind, linkTarget = ''] = records.slice(index, index + 3);
    found.set(path, { kind: kind as PathOnMachine['kind'], linkTarget });
  }
  return found;
}

/** A link can lead to a tree of any size. */
const LISTING_SECONDS = 300;
/** What `parseFacts` reads, after the letter that says whether it can be read. */
const FACTS = String.raw`%y %m %s %T@ %C@ %D:%i %p\0`;
const PRINT_FILES = `! -type l ! -readable -printf '-${FACTS}' -prune -o -type f -printf 'r${FACTS}'`;

/** Every file in the workspace, and every folder that cannot be read. No link is followed. */
export function listWorkspace(machine: RunningMachine): Promise<Facts[]> {
  return findFiles(machine, '. -name __pycache__ -prune -o -name node_modules -prune -o');
}

/** The files that a pull or a save of these paths takes, which follows links. */
export function listTaken(machine: RunningMachine, paths: string[]): Promise<Facts[]> {
  const starts = paths.map((path) => (path === '.' ? '.' : `./${path}`));
  const isDatasetNamed = paths.includes(DATASET_FOLDER);
  return findFiles(machine, `-L ${quoteWords(starts)} ${isDatasetNamed ? '' : `-path ./${DATASET_FOLDER} -prune -o`}`);
}

/** Where each link in the workspace leads, relative to the workspace. */
export function listLinkTargets(machine: RunningMachine): Promise<string[]> {
  const resolveLinks = `-type l -exec realpath -m -z --relative-to=. -- {} +`;
  return runFind(machine, `. -path ./${DATASET_FOLDER} -prune -o -name node_modules -prune -o ${resolveLinks}`);
}

async function findFiles(machine: RunningMachine, findArguments: string): Promise<Facts[]> {
  const records = await runFind(machine, `${findArguments} ${PRINT_FILES}`);
  return records.map(parseFacts);
}

function runFind(machine: RunningMachine, findArguments: string): Promise<string[]> {
  const find = `timeout ${LISTING_SECONDS} find ${findArguments} 2>/dev/null`;
  // Status 1 only says that a path does not exist, or went away meanwhile.
  const script = `cd ${quote(machine.workdir)} || exit 2; ${find}; [ $? -le 1 ]`;
  return runScript("Could not list the machine's files", machine, script);
}

/** Tells the machine's rescue which files it need not spend its size on. */
export async function recordCopied(machine: RunningMachine, stamps: string[]): Promise<void> {
  const script = `cd ${quote(machine.workdir)} && cat >${COPIED_LIST}`;
  await runScript('Could not note which files are copied', machine, script, stamps.join('\n'));
}

/** Runs a script of POSIX sh, whatever the login shell is, and gives the records that it printed. */
function runScript(failure: string, machine: RunningMachine, script: string, input?: string): Promise<string[]> {
  const { sandbox_uid, ssh } = machine;
  const { cwd, copyOptions } = saveLogin(sandbox_uid, ssh);
  const command = [requireProgram('ssh'), ...copyOptions, '-l', ssh.user, '--', ssh.host, `sh -c ${quote(script)}`];
  return readRecords(failure, command, { cwd, input });
}
