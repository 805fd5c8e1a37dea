import { buffer } from 'node:stream/consumers';
import { LRUCache } from 'lru-cache';
import { MiB } from '../../contract/limits';
import { isObject, parseObject } from '../../contract/metric-lines';
import type { Values } from '../../contract/task';
import { isDownloadable } from '../../store/records/files';
import { ContentDamaged } from '../../store/saves/errors';
import type { ServiceContext } from '../context';

// The numbers in a trial's metrics.jsonl over time, thinned to what a chart can show.

const FILE = 'metrics.jsonl';
const MOST_BYTES_READ = 4 * MiB;
const MOST_SERIES = 50;
const DEEPEST_NESTING = 8;
/** Each stretch of a long series keeps its lowest and its highest value, so that a spike survives. */
const STRETCHES = 150;
/** What training programs call their progress, the finest first. */
const AXES = ['step', 'global_step', '_step', 'iteration', 'iter', 'epoch'];

/** A value of null is one that was not a finite number. */
export type Sample = [line: number, value: number | null];

export interface MetricHistory {
  /** Each metric's samples, by their place among the file's lines. */
  series: Map<string, Sample[]>;
  /** For each measure of progress that every line has and that never falls: its value at each sampled line. */
  axes: Map<string, Map<number, number>>;
  /** Only the file's end was read. */
  isCut: boolean;
}

function* listNumbers(values: Values, path: string[] = []): Generator<[string, number | null]> {
  for (const [key, value] of Object.entries(values)) {
    if (isObject(value)) {
      if (path.length < DEEPEST_NESTING) yield* listNumbers(value, [...path, key]);
    } else if (typeof value === 'number' || value === null) {
      yield [[...path, key].join('.'), Number.isFinite(value) ? value : null];
    }
  }
}

function thin(samples: Sample[]): Sample[] {
  const length = Math.ceil(samples.length / STRETCHES);
  const kept = new Set([samples[0], samples.at(-1)]);
  for (let start = 0; start < samples.length; start += length) {
    const stretch = samples.slice(start, start + length);
    const known = stretch.filter(([, value]) => value !== null).sort(([, a], [, b]) => Number(a) - Number(b));
    for (const sample of [known[0], known.at(-1), stretch.find(([, value]) => value === null)]) kept.add(sample);
  }
  return samples.filter((sample) => kept.has(sample));
}

const neverFalls = (samples: Sample[]): boolean =>
  samples.every(([, value], index) => value !== null && value >= (samples[index - 1]?.[1] ?? -Infinity));

/** A line that holds no object, such as one that is half written, is passed over. */
export function parseHistory(text: string, isCut = false): MetricHistory {
  const looksLikeObject = (line: string): boolean => line.trim().startsWith('{') && line.trim().endsWith('}');
  const lines = text.split('\n').filter(looksLikeObject).map(parseObject).filter(isObject);
  const all = new Map<string, Sample[]>();
  for (const [index, values] of lines.entries()) {
    for (const [name, value] of listNumbers(values)) {
      if (!all.has(name) && (all.size < MOST_SERIES || AXES.includes(name))) all.set(name, []);
      all.get(name)?.push([index + 1, value]);
    }
  }
  const series = new Map([...all].flatMap(([name, samples]) => (AXES.includes(name) ? [] : [[name, thin(samples)]])));
  const sampledLines = new Set([...series.values()].flat().map(([line]) => line));
  const axes: MetricHistory['axes'] = new Map();
  for (const name of AXES) {
    const samples = all.get(name);
    if (samples?.length !== lines.length || !neverFalls(samples)) continue;
    axes.set(name, new Map(samples.filter(([line]) => sampledLines.has(line)) as [number, number][]));
  }
  return { series, axes, isCut };
}

/** By the artifact and its save, since an open page asks again every few seconds. */
const histories = new LRUCache<string, MetricHistory>({ max: 64 });

/** From the artifact's newest save. It is empty if that has no such file, or cannot be read. */
export async function readMetricHistory({ store }: ServiceContext, artifactId: string): Promise<MetricHistory> {
  const artifact = await store.files.find(artifactId);
  if (!artifact || !isDownloadable(artifact)) return parseHistory('');
  const key = `${artifact.id} ${artifact.manifest}`;
  let history = histories.get(key);
  if (history) return history;
  history = parseHistory('');
  try {
    for await (const entry of store.saves.entries(artifact)) {
      if (entry.kind !== 'file' || entry.path !== FILE) continue;
      const start = Math.max(0, entry.size - MOST_BYTES_READ);
      const bytes = await buffer(store.saves.readFile(artifact, entry, { start, end: entry.size }));
      const firstWholeLine = start > 0 ? bytes.indexOf('\n') + 1 : 0;
      history = parseHistory(bytes.toString('utf8', firstWholeLine), start > 0);
      break;
    }
  } catch (error) {
    if (!(error instanceof ContentDamaged)) throw error;
  }
  histories.set(key, history);
  return history;
}
