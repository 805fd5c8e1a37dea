import { type Command, InvalidArgumentError } from 'commander';
import ms, { type StringValue } from 'ms';
import { LIMITS } from '../contract/limits';
import type { MarketFilter } from '../contract/offer';
import { quote } from '../machine/shell';

export interface JsonFlag {
  json?: boolean;
}

export interface TrialFlag {
  trial?: number[];
}

export interface FilterFlags {
  gpu?: string;
  gpus?: number;
  gpuMemory?: number;
  cpus?: number;
  memory?: number;
  disk?: number;
  provider?: string;
  region?: string;
  maxPrice?: number;
  market?: MarketFilter;
}

export interface LeaseFlags extends FilterFlags {
  type?: string;
  experiment?: string;
  additional?: boolean;
  for?: number;
  autoExtend?: boolean;
  idle?: number;
  retain?: string[];
  saveEvery?: number;
  waitForCapacity?: number;
  image?: string;
  registrySecret?: string;
}

const DURATION_PART = /\d*\.?\d+ ?(?:s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?![a-z])/g;

const GIGABYTES_PER_UNIT = { m: 1 / 1024, g: 1, t: 1024 };

export const DURATION_HINT = 'Give a duration with its unit, such as 45s, 90m or 1h30m.';

/** Gives undefined for what is no duration. A bare number is none, since people mean seconds, minutes or hours by it. */
export function durationToSeconds(typed: string): number | undefined {
  const text = typed.toLowerCase();
  const hasOtherText = text.replace(DURATION_PART, '').trim() !== '';
  if (hasOtherText) return undefined;
  const parts = (text.match(DURATION_PART) ?? []) as StringValue[];
  const totalMs = parts.reduce((sum, part) => sum + ms(part), 0);
  const seconds = Math.round(totalMs / 1000);
  return seconds > 0 ? seconds : undefined;
}

export function parseDuration(text: string): number {
  const seconds = durationToSeconds(text);
  if (seconds === undefined) throw new InvalidArgumentError(DURATION_HINT);
  return seconds;
}

/** Zero is the same in every unit, so it needs none. */
export const parseDurationOrZero = (text: string): number =>
  /^\s*0+ ?[smh]?\s*$/i.test(text) ? 0 : parseDuration(text);

export function parseWholeNumber(text: string): number {
  if (!/^\s*\d+\s*$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}

/** Takes `2.50`, `$2.50` and `$2.50/h`. */
function parseHourlyPrice(text: string): number {
  const match = /^\s*\$?(\d*\.?\d+)(\/(h|hr|hour))?\s*$/i.exec(text);
  if (!match) throw new InvalidArgumentError('Give USD an hour, such as 2.50.');
  return Number(match[1]);
}

function parseMarket(text: string): MarketFilter {
  const word = text.toLowerCase().replace(/[\s_-]/g, '');
  if (word === 'spot' || word === 'any') return word;
  if (word === 'ondemand') return 'on_demand';
  throw new InvalidArgumentError('Give on-demand, spot or any.');
}

/** Takes `200`, `$200` and `1,200.50`. */
export function parseDollars(text: string): number {
  const match = /^\s*\$?(\d*\.?\d+|[1-9]\d{0,2}(,\d{3})+(\.\d+)?)\s*$/.exec(text);
  if (!match?.[1]) throw new InvalidArgumentError('Give USD, such as 200.');
  return Number(match[1].replaceAll(',', ''));
}

/** Takes `80`, `80G`, `512 MiB` and `1TB`. */
function parseGigabytes(text: string): number {
  const match = /^\s*(\d*\.?\d+) ?(?:([mgt])(?:i?b)?)?\s*$/.exec(text.toLowerCase());
  if (!match) throw new InvalidArgumentError('Give GB, such as 80.');
  const [, size, unit = 'g'] = match;
  return Number(size) * GIGABYTES_PER_UNIT[unit as keyof typeof GIGABYTES_PER_UNIT];
}

/** For a flag that can be repeated. */
export const collect = (text: string, earlier: string[] = []): string[] => [...earlier, text];

export function collectVariable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const match = /^\s*([A-Za-z_]\w*)=(.*)$/s.exec(text);
  if (!match) throw new InvalidArgumentError('Give NAME=value.');
  const [, name = '', value = ''] = match;
  return { ...earlier, [name]: value };
}

/** Takes `NAME=a,b,c`, with `\,` for a comma within a value. The values stay texts, so `1e-4` arrives as that. */
export function collectAxis(text: string, earlier: Record<string, string[]> = {}): Record<string, string[]> {
  const match = /^\s*([A-Za-z_]\w*)\s*=(.*)$/s.exec(text);
  if (!match) throw new InvalidArgumentError('Give NAME=value,value.');
  const [, name = '', list = ''] = match;
  const values = list.split(/(?<!\\),/).map((value) => value.trim().replaceAll('\\,', ','));
  if (values.includes('')) throw new InvalidArgumentError('A value is empty. Look for a stray comma or space.');
  // A shell turns `--matrix=LR={1,2}` into one flag for each value.
  const before = Object.hasOwn(earlier, name) ? (earlier[name] ?? []) : [];
  return { ...earlier, [name]: [...before, ...values] };
}

/** Takes `3`, `1,4` and `5-8`. */
export function collectTrials(text: string, earlier: number[] = []): number[] {
  const numbers = text.split(',').flatMap((part) => {
    const [, from, to = from] = /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(part) ?? [];
    const [first, last] = [Number(from), Number(to)];
    const isRange = first <= last && last < LIMITS.trialsPerTask;
    if (!isRange) throw new InvalidArgumentError("Give trials' numbers, such as 3 or 0,2,5-8.");
    return Array.from({ length: last - first + 1 }, (_, index) => first + index);
  });
  return [...new Set([...earlier, ...numbers])];
}

export const addFilterFlags = (command: Command): Command =>
  command
    .optionsGroup('Filters (numbers are minimums):')
    .option('--gpu <model>', 'such as h100')
    .option('--gpus <count>', 'how many GPUs', parseWholeNumber)
    .option('--gpu-memory <GB>', 'for each GPU', parseGigabytes)
    .option('--cpus <count>', 'how many cores', parseWholeNumber)
    .option('--memory <GB>', 'main memory', parseGigabytes)
    .option('--disk <GB>', 'disk size', parseGigabytes)
    .option('--provider <name>', 'such as lambda or aws')
    .option('--region <name>', "in the provider's spelling")
    .option('--market <kind>', 'on-demand (the default), spot, or any', parseMarket)
    .option('--max-price <USD>', 'the most for an hour of the whole machine', parseHourlyPrice)
    .optionsGroup('Options:');

/** What a lease does by itself. These can also be changed on a live machine. */
export const addSafeguardFlags = (command: Command): Command =>
  command
    .option('--auto-extend', 'extend the lease while a job runs')
    .option('--no-auto-extend', 'let it expire, even under a running job')
    .option('--idle <duration>', 'end it after this long with no job, copy or login', parseDuration)
    .option('--retain <path>', 'save this while the machine runs and when it ends (repeatable)', collect)
    .option(
      '--save-every <duration>',
      'the pause between saves, or 0 for only at the end (default: 5m)',
      parseDurationOrZero,
    );

export const addImageFlags = (command: Command): Command =>
  command
    .optionsGroup('The container:')
    .option('--image <name>', 'run in this container image, or with "none" on the machine itself')
    .option('--registry-secret <NAME>', "a stored secret with user:password for the image's registry");

export function addLeaseFlags(command: Command): Command {
  addFilterFlags(command)
    .optionsGroup('The lease:')
    .option('--type <name>', 'an instance type, as `options` lists it')
    .option('-e, --experiment <name>', 'names the machine; its live machine is reused')
    .option('--additional', 'rent although the experiment has a machine')
    .option('--for <duration>', 'how long, boot included (default: 1h)', parseDuration)
    .option('--wait-for-capacity <duration>', 'keep trying for this long if all is sold out', parseDuration);
  addImageFlags(command);
  return addSafeguardFlags(command).optionsGroup('Options:');
}

/** Commander drops the `--`, so its place is read from the arguments themselves. */
export function splitAtDashes(words: string[]): { before: string[]; after: string[] } {
  const at = process.argv.indexOf('--');
  const after = at < 0 ? [] : process.argv.slice(at + 1);
  return { before: words.slice(0, words.length - after.length), after };
}

/** One word is a line for the shell. Several are a program and its arguments, and are quoted to reach it unchanged. */
export function toShellLine(words: string[]): string {
  if (words.length === 1) return words.join('');
  return words.map(quoteIfNeeded).join(' ');
}

/** Leaves a plain word bare, for commands that a person will read. */
export const quoteIfNeeded = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : quote(word));
