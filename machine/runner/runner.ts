import { setTimeout as sleep } from 'node:timers/promises';
import type { Stream } from '../../contract/job';
import { MiB } from '../../contract/limits';
import { assignments, quoteWords } from '../shell';
import { Unreachable } from '../ssh/connection';
import { type Machine, MachineRefused } from '../ssh/pool';
import { type Container, containerEnvironment } from './container';
import { parseReceipt, type Receipt } from './receipt';

/** As in `scripts/records.sh`. One read stays within a segment. */
export const SEGMENT_BYTES = 8 * MiB;
/** A job that ends this soon is answered by its launch, which saves a round through the watch. */
const QUICK_JOB_SECONDS = 0.15;
/** The time from SIGTERM to SIGKILL for a job with none of its own, as in `scripts/stops.sh`. */
const DEFAULT_GRACE_SECONDS = 10;
const LONGEST_GRACE_SECONDS = 540;
/** A receipt may wait 10 s for the processes of a lost job, and a close 20 s for all jobs. */
const RECEIPT_MS = 40_000;
/** How long a process may take to die of SIGKILL. */
const DYING_MS = 30_000;
const FIRST_STOP_POLL_MS = 200;
const LONGEST_STOP_POLL_MS = 1000;
const READ_MS = 120_000;
const PING_MS = 10_000;
/** As in `scripts/runner`. */
const EXIT_CANNOT_CLAIM = 73;
/** No receipt is longer, so a machine cannot fill the memory with one endless line. */
const LONGEST_LINE = 1000;
/** Keeps a command line well within what a shell takes. */
const LABELS_PER_CALL = 200;

export interface Launch {
  command: string;
  cwd: string;
  timeoutSeconds: number;
  env: Record<string, string>;
  container?: Container;
  /** The time from SIGTERM to SIGKILL. Without it, a cancel and a timeout give 10 s, and a close its default. */
  stopGraceSeconds?: number;
  /** For a trial: the folder that the job makes as it starts, or into which it moves what was restored. */
  trial?: { folder: string; restored?: string };
  /** The folder whose changes count as activity, beside the job's output. */
  outputs?: string;
  /** Stops the job once it has been quiet for this long. */
  stallTimeoutSeconds?: number;
  /** Set if an earlier try may have reached the machine: the job's age. See `may_have_run_before` in `scripts/runner`. */
  retryAgeSeconds?: number;
}

/** The logins that a watch keeps working: the lease's id, and the public keys of its service and its authority. */
export type Logins = [uid: string, serviceKey: string, authority: string];

/** Asks a watch for samples. `take` gets each line that may be one. */
export interface Sampling {
  everyMs: number;
  take(line: string): void;
}

/**
 * What a watch says beside receipts. `repaired`: the runner's files were once removed, so a job may have left no receipt.
 * `access lost`: a login is missing from authorized_keys and cannot be put back, until `access kept`.
 * `preempted`: the cloud has given notice.
 */
const NOTICES = ['ready', 'repaired', 'access lost', 'access kept', 'preempted'] as const;
export type Notice = (typeof NOTICES)[number];

/** How long a close lets jobs live after their SIGTERM. */
export interface CloseGrace {
  /** For a job with no grace of its own. 10 s if absent. */
  defaultGraceSeconds?: number;
  /** No job gets more. The same as the default if absent. */
  maxGraceSeconds?: number;
}

/** The shell counts only in whole numbers. */
const toWholeGrace = (seconds: number): number => Math.min(LONGEST_GRACE_SECONDS, Math.max(0, Math.ceil(seconds)));

/** The machine had no room for the job's receipt, so the job did not start. */
export const couldNotClaim = (error: unknown): boolean =>
  error instanceof MachineRefused && error.code === EXIT_CANNOT_CLAIM;

/** The line before the first receipt of a `merv_run` launch may give its command. One that may have been cut is ignored. */
function parseWatchedReceipt(line: string, lineBefore: string): Receipt | null {
  const receipt = parseReceipt(line);
  const introduction = `command ${receipt?.label} `;
  if (!receipt || !lineBefore.startsWith(introduction) || lineBefore.length >= LONGEST_LINE) return receipt;
  return { ...receipt, command: decodeCommand(Buffer.from(lineBefore.slice(introduction.length), 'latin1')) };
}

const decodeCommand = (printed: Buffer | string): string => printed.toString().replaceAll('\0', '').trimEnd();

/** The service's side of `scripts/runner` and `scripts/watch`. */
export class Runner {
  constructor(private readonly machine: Machine) {}

  /** Starts the job unless its label was claimed before. */
  launch(label: string, launch: Launch): Promise<Receipt> {
    const { command, cwd, timeoutSeconds, env, stopGraceSeconds, trial, retryAgeSeconds } = launch;
    const retry_age = retryAgeSeconds === undefined ? '' : String(Math.ceil(retryAgeSeconds));
    const exports = Object.keys(env).length ? `export ${assignments(env)}` : '';
    // `job.bash` or `container.bash` runs these lines, and has the other scripts beside it.
    const enter = trial
      ? `"\${BASH_SOURCE%/*}/trial" enter ${quoteWords([trial.folder, trial.restored ?? ''])} || exit\n`
      : '';
    const activity = { outputs: launch.outputs ?? '', stall_timeout: String(launch.stallTimeoutSeconds || '') };
    const environment = enter + (launch.container ? containerEnvironment(launch.container, exports) : exports);
    const image = launch.container?.image ?? '';
    // `complete` comes last, so that the runner can tell when a cut link lost the end.
    const stdin = assignments({ command, cwd, environment, image, ...activity, retry_age, complete: '1' });
    const grace = typeof stopGraceSeconds === 'number' ? [toWholeGrace(stopGraceSeconds)] : [];
    return this.askForReceipt(['launch', label, timeoutSeconds, QUICK_JOB_SECONDS, ...grace], stdin);
  }

  status(label: string): Promise<Receipt> {
    return this.askForReceipt(['status', label]);
  }

  /** Resolves once all the job's processes are dead, which can take its whole grace. Aborting ends only the wait. */
  async stop(label: string, signal?: AbortSignal): Promise<Receipt> {
    const askedAt = Date.now();
    let receipt = await this.askForReceipt(['stop', label, QUICK_JOB_SECONDS]);
    let pauseMs = FIRST_STOP_POLL_MS;
    // Waiting on the machine would let a few slow jobs take up all the connection's channels.
    while (receipt.phase === 'running') {
      const killAt = Math.min(receipt.killAt ?? askedAt, askedAt + LONGEST_GRACE_SECONDS * 1000);
      if (Date.now() > killAt + DYING_MS) throw new Unreachable("The job's processes have not died yet.");
      await sleep(pauseMs, undefined, { signal });
      pauseMs = Math.min(LONGEST_STOP_POLL_MS, pauseMs * 1.1);
      receipt = await this.askForReceipt(['stop', label, 0]);
    }
    return receipt;
  }

  /**
   * Stops every job for good, and gives the receipts that were not yet forgotten. It waits at most 20 s, so a job with a
   * longer grace may still be `running`: call it again. A repeat sends no second SIGTERM and never puts the SIGKILL
   * off, but a shorter grace, counted from that call, brings it forward.
   */
  close({
    defaultGraceSeconds = DEFAULT_GRACE_SECONDS,
    maxGraceSeconds = defaultGraceSeconds,
  }: CloseGrace = {}): Promise<Receipt[]> {
    return this.askForReceipts(['close', toWholeGrace(defaultGraceSeconds), toWholeGrace(maxGraceSeconds)], RECEIPT_MS);
  }

  /** The same receipts, with nothing stopped. */
  open(timeoutMs: number): Promise<Receipt[]> {
    return this.askForReceipts(['open'], timeoutMs);
  }

  /** Null if those bytes have expired on the machine. */
  async read(label: string, stream: Stream, start: number, end: number): Promise<Buffer | null> {
    try {
      const options = { timeoutMs: READ_MS, maxBytes: end - start };
      const bytes = await this.machine.call('runner', ['read', label, stream, start, end], options);
      return bytes.length === end - start ? bytes : null;
    } catch (error) {
      if (error instanceof MachineRefused) return null;
      throw error;
    }
  }

  /** The job's command line, or '' if the machine has none. */
  async command(label: string): Promise<string> {
    const printed = await this.machine.call('runner', ['command', label]).catch((error: unknown) => {
      if (error instanceof MachineRefused) return '';
      throw error;
    });
    return decodeCommand(printed);
  }

  /** Tells the machine that the outcomes and the logs are stored, so that it drops the logs and reports the jobs no more. */
  async forget(...labels: string[]): Promise<void> {
    for (let at = 0; at < labels.length; at += LABELS_PER_CALL) {
      await this.machine.call('runner', ['forget', ...labels.slice(at, at + LABELS_PER_CALL)]);
    }
  }

  /** After a repair, `merv_run` starts nothing until it has been told all the labels that it has used. */
  async restoreLabels(labels: string[]): Promise<void> {
    await this.machine.call('repair', ['labels'], { stdin: [...labels, 'end:\n'].join('\n') });
  }

  /**
   * The jobs that are running, and the seconds since work was last seen: a job, a caller's SSH session, or something
   * that a login left behind using a CPU or a GPU.
   */
  async idleness(): Promise<{ jobs: number; seconds: number }> {
    const printed = await this.machine.call('idle', [], { maxBytes: LONGEST_LINE });
    const [, jobs, seconds] = /^(\d{1,9}) (\d{1,12})\n$/.exec(printed.toString()) ?? [];
    if (!jobs) throw new Error('The machine gave an answer that cannot be read.');
    return { jobs: Number(jobs), seconds: Number(seconds) };
  }

  async ping(): Promise<void> {
    await this.machine.call('runner', ['ping'], { timeoutMs: PING_MS });
  }

  /** Yields `ready` once, a receipt at each change, and other notices. It ends only by throwing. */
  async *watch(signal: AbortSignal, logins?: Logins, sampling?: Sampling): AsyncGenerator<Receipt | Notice> {
    const args = [...(logins ?? ['', '', '']), sampling ? Math.ceil(sampling.everyMs) : ''];
    const { stdout, exit } = await this.machine.follow('watch', signal, args);
    let unfinishedLine = '';
    let lineBefore = '';
    for await (const chunk of stdout.setEncoding('latin1')) {
      const lines = (unfinishedLine + chunk).split('\n');
      unfinishedLine = (lines.pop() ?? '').slice(0, LONGEST_LINE);
      for (const line of lines) {
        const event = NOTICES.find((notice) => notice === line) ?? parseWatchedReceipt(line, lineBefore);
        lineBefore = line;
        if (event) yield event;
        else sampling?.take(line.slice(0, LONGEST_LINE));
      }
    }
    throw new Unreachable(`The watch on the machine ended: ${(await exit).stderr.slice(-200) || 'it was killed'}.`);
  }

  private async askForReceipts(args: [verb: string, ...rest: number[]], timeoutMs: number): Promise<Receipt[]> {
    const printed = await this.machine.call('runner', args, { timeoutMs });
    return printed
      .toString()
      .split('\n')
      .flatMap((line) => parseReceipt(line) ?? []);
  }

  private async askForReceipt(
    args: [verb: string, label: string, ...rest: number[]],
    stdin?: string,
  ): Promise<Receipt> {
    const printed = await this.machine.call('runner', args, { stdin, timeoutMs: RECEIPT_MS, maxBytes: LONGEST_LINE });
    const receipt = parseReceipt(printed.toString().trim());
    if (receipt?.label !== args[1]) throw new Error('The machine gave a receipt that cannot be read.');
    return receipt;
  }
}
