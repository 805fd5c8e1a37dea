import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join, normalize, relative } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { Parser } from 'tar';

// The files that a writer makes, and how they are read back from an artifact or from a machine's disk. A writer is a job
// that writes like a training run, so that its machine's saves have something to lose.

/** The folder that is both the writer's `outputs` and one of its lease's `retain` paths. */
export const WORK = 'work';
/** It only grows. */
export const LOG = 'log.txt';
/** It is overwritten in place in every round. Every other file appears whole, and never changes. */
export const STATE = 'state.bin';
/** The first is equal in every writer. The second is its own, is written earlier, and is in no artifact. */
export const FILES_FOR_OBJECTS = [`${WORK}/shared/1.bin`, 'scratch.bin'];

const DIGITS = 200;
/** Every version of the state has the same size, so its size tells a save nothing. */
const VERSION_DIGITS = 4;
const STATE_RECORDS = 1200;
/** About 17 MB and 9 MB, which are three ranges of a save and two. */
const LARGE_RECORDS = { own: 80_000, shared: 42_000 };
/** The large files come after the first save, so that a fault among them has something finished to damage. */
const LARGE_ROUND = 12;
const LONGEST_TEXT = 100_000;

export const sha256 = (bytes: Buffer | string) => createHash('sha256').update(bytes).digest('hex');

const padVersion = (version: number) => String(version).padStart(VERSION_DIGITS, '0');

/** What the script's `records` prints. Each is numbered, so parts that are out of order show. The zeros make it no log. */
export function stateBytes(writer: string, version: number) {
  const record = (n: number) => `${writer} ${padVersion(version)} ${String(n + 1).padStart(DIGITS, '0')}\0`;
  return Buffer.from(Array.from({ length: STATE_RECORDS }, (_, n) => record(n)).join(''));
}

/** `large` names the large files to write. `note` gives the line of shell that makes a mark in the machine's journal. */
export function writerScript(name: string, rounds: number, large: string[], note: (what: string) => string) {
  const largeFiles = large.map(
    (kind) => `put ${WORK}/large-${kind}.bin ${kind === 'own' ? name : kind} ${LARGE_RECORDS[kind]}`,
  );
  // A save cannot see that a program has paused halfway through a file, so the state is overwritten by one write.
  return `set -o pipefail
    records() { seq -f "$1 %0${DIGITS}.0f" "$2" | tr '\\n' '\\0' >.next; }
    put() { records "$2" "$3" && mv .next "$1"; }
    checkpoint() { ${note('stopping')}; sleep 2; put ${WORK}/last.bin "${name} last" 9; ${note('checkpoint')}; exit 143; }
    mkdir -p ${WORK}/own ${WORK}/shared
    trap checkpoint TERM
    put ${FILES_FOR_OBJECTS[1]} "${name} scratch" 500
    put ${WORK}/${STATE} "${name} ${padVersion(0)}" ${STATE_RECORDS}
    for ((round = 1; round <= ${rounds}; round++)); do
      echo "${name} round $round" >>${WORK}/${LOG}
      printf -v version %0${VERSION_DIGITS}d $round
      records "${name} $version" ${STATE_RECORDS} && dd if=.next of=${WORK}/${STATE} bs=1M conv=notrunc status=none
      if ((round % 2)); then put ${WORK}/shared/$round.bin "shared $round" 20; else put ${WORK}/own/$round.bin "${name} $round" 20; fi
      if ((round == ${LARGE_ROUND})); then ${largeFiles.join('; ') || ':'}; fi
      sleep 0.5
    done
    trap - TERM`;
}

/** All that the checker needs of a file: its hash, its text if it is text, and the version that a state begins with. */
export function describeFile(path: string, bytes: Buffer) {
  const isText = bytes.length <= LONGEST_TEXT && !bytes.includes(0);
  return {
    sha256: sha256(bytes),
    ...(isText && { text: bytes.toString() }),
    ...(path.endsWith(STATE) && { version: Number(bytes.toString('latin1', 0, DIGITS).split(' ')[1]) }),
  };
}

/** The files of a download, by path. Throws if it breaks off or is damaged. */
export async function downloadFiles(url: string) {
  const response = await fetch(url, { signal: AbortSignal.timeout(120_000) });
  const archive = gunzipSync(await response.arrayBuffer());
  const files = {};
  await new Promise((resolve, reject) => {
    const parser = new Parser({ strict: true }).on('end', resolve).on('error', reject);
    parser.on('entry', (entry) => {
      const chunks = [];
      entry.on('end', () => {
        if (entry.type === 'File') files[normalize(entry.path)] = describeFile(entry.path, Buffer.concat(chunks));
      });
      entry.on('data', (chunk) => chunks.push(chunk));
    });
    parser.end(archive);
  });
  return files;
}

/** The files below a folder, by path. */
export function readFiles(folder: string) {
  const entries = existsSync(folder) ? readdirSync(folder, { recursive: true, withFileTypes: true }) : [];
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  return Object.fromEntries(paths.map((path) => [relative(folder, path), describeFile(path, readFileSync(path))]));
}
