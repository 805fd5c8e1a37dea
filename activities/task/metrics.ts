import { buffer } from 'node:stream/consumers';
import { MiB } from '../../contract/limits';
import { isObject, parseObject } from '../../contract/metric-lines';
import type { Values } from '../../contract/task';
import { looksSecret } from '../../contract/variables';
import { maskSecrets, secretSpellings } from '../../machine/runner/mask';
import type { FileRow } from '../../store/records/files';
import type { JobRow } from '../../store/records/jobs';
import { ContentDamaged } from '../../store/saves/errors';
import type { FileEntry } from '../../store/saves/manifest';
import type { TaskRow } from '../../store/tasks/tasks';
import type { Dependencies } from '../dependencies';

// Metrics go into every table of results, so they are kept small. The files themselves are in the trial's artifact.
const MOST_BYTES_READ = MiB;
const MOST_METRICS = 200;
const LONGEST_TEXT = 200;
const DEEPEST_NESTING = 8;

/** A list is a metric only if it is short. */
function* flatten(values: Values, path: string[], mask: (text: string) => string): Generator<[string, unknown]> {
  for (const [key, value] of Object.entries(values)) {
    const name = mask([...path, key].join('.')).slice(0, LONGEST_TEXT);
    if (isObject(value)) {
      if (path.length < DEEPEST_NESTING) yield* flatten(value, [...path, key], mask);
    } else if (typeof value === 'string') {
      yield [name, mask(value).slice(0, LONGEST_TEXT)];
    } else if (!Array.isArray(value)) {
      yield [name, value];
    } else if (value.length <= LONGEST_TEXT && value.every((item) => typeof item !== 'object' || item === null)) {
      const items = value.map((item) => (typeof item === 'string' ? mask(item) : item));
      if (JSON.stringify(items).length <= LONGEST_TEXT) yield [name, items];
    }
  }
}

/** From the text of `metrics.json`, or else the last whole line of `metrics.jsonl`. Null if neither has an object. */
export function parseMetrics(json: string, lines: string, mask = (text: string): string => text): Values | null {
  let values = parseObject(json);
  for (const line of lines.split('\n').reverse()) if (line.includes('}')) values ??= parseObject(line);
  return values ? Object.fromEntries([...flatten(values, [], mask)].slice(0, MOST_METRICS)) : null;
}

/** The secrets are those that the attempt was given, which may have been replaced or deleted since. */
function makeMask({ store }: Dependencies, task: TaskRow, job: JobRow): (text: string) => string {
  const given = Object.values(store.jobSecrets.unsealSecrets(job));
  const inEnv = Object.entries(store.tasks.unseal(task).env).filter(([name, value]) => looksSecret(name, value));
  const spellings = secretSpellings([...given, ...inEnv.map(([, value]) => value)]);
  return (text) => (spellings.length === 0 ? text : maskSecrets(Buffer.from(text), spellings).toString());
}

/** The metrics in an artifact's newest save, as JSON, with the task's secrets masked. */
export async function readMetrics(
  deps: Dependencies,
  task: TaskRow,
  job: JobRow,
  artifact: FileRow,
): Promise<string | null> {
  const { saves } = deps.store;
  const readEnd = async (file: FileEntry | undefined): Promise<string> => {
    if (!file) return '';
    const extent = { start: Math.max(0, file.size - MOST_BYTES_READ), end: file.size };
    return (await buffer(saves.readFile(artifact, file, extent))).toString();
  };
  try {
    const files = new Map<string, FileEntry>();
    for await (const entry of saves.entries(artifact)) {
      if (entry.kind === 'file' && entry.path.startsWith('metrics.json')) files.set(entry.path, entry);
    }
    if (files.size === 0) return null;
    const [json, lines] = [await readEnd(files.get('metrics.json')), await readEnd(files.get('metrics.jsonl'))];
    const metrics = parseMetrics(json, lines, makeMask(deps, task, job));
    return metrics && JSON.stringify(metrics);
  } catch (error) {
    if (error instanceof ContentDamaged) return null;
    throw error;
  }
}
