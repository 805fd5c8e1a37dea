/** Finds why a job failed. A cause needs evidence: the kernel's word, or the last error in the job's own log. */

import type { Outcome } from '../../contract/job';
import { KiB } from '../../contract/limits';
import type { Cause } from '../../contract/usage';
import type { Evidence, Receipt } from '../../machine/runner/receipt';
import type { Store } from '../../store';
import { storedExtent } from '../../store/records/logs';

/** A launcher's report on eight workers can follow the error itself. */
const TAIL_BYTES = 32 * KiB;
/** A program that printed more than this after an error had caught it and gone on. */
const MOST_LINES_AFTER = 30;
/** Those of SIGILL, SIGFPE, SIGKILL and SIGSEGV. SIGABRT is not among them, since C++ ends so on an uncaught error. */
const WORDLESS_EXIT_CODES = [132, 136, 137, 139];

const SIGNS: [Cause, RegExp][] = [
  [
    'gpu_out_of_memory',
    /(CUDA|HIP)( error:)? out of memory|(torch|cuda|cupy)[\w.]*\.OutOfMemoryError|CUBLAS_STATUS_ALLOC_FAILED|RESOURCE_EXHAUSTED: (Out of memory|Failed to allocate)/,
  ],
  [
    'disk_full',
    /No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing file|unexpected pos \d/i,
  ],
];

/** These limits give the same error as a full disk, and no larger disk would raise them. */
const NOT_A_DISK = /\/dev\/shm|<\/torch_|shared[ _]memory|SemLock|inotify/i;
/** Python names the call that failed this many lines above its error, at most. */
const LINES_OF_FAILED_CALL = 2;

/** The line with which Python names an exception. */
const EXCEPTION = /^[\w.]*(Error|Exception)(:|$)/;
/** What Python says before an exception that another one has led to. */
const CHAINED = /^(During handling of the above exception|The above exception was the direct cause)/;
/** What launchers and other workers say once one worker has died. */
const AFTERMATH =
  /ChildFailedError|ProcessRaisedException|CalledProcessError|Killing subprocess|closing signal|failed \(exitcode|Dist\w*Error|nccl\w+Error|NCCL (WARN|error|communicator)|ProcessGroupNCCL|Connection (closed|reset) by peer/;
/** A launcher's word that the first worker to die was killed or crashed. */
const WORKER_CRASHED = /failed \(exitcode: -(4|8|9|11)\)|terminated with signal SIG(ILL|FPE|KILL|SEGV)/;
const TRACEBACK_FRAME = /^\s+File "/;
/** Lines that a program also prints as it dies: empty ones, the rest of a traceback, and Weights & Biases' summary. */
const NO_SIGN_OF_LIFE = /^[\s^~]*$|^Traceback |^wandb:/;

/** A progress bar's every update is a line. torchrun's `[rank0]: ` is taken off. */
const splitLines = (log: string): string[] => log.split(/[\r\n]+/).map((line) => line.replace(/^\[\w+\]: ?/, ''));

/** Whether the lines after an error show that it was caught. Only those before a launcher's report are the program's. */
function wentOn(after: string[]): boolean {
  let chainedErrorsDue = 0;
  let linesPrinted = 0;
  for (const [index, line] of after.entries()) {
    const isFrame = TRACEBACK_FRAME.test(line) || TRACEBACK_FRAME.test(after[index - 1] ?? '');
    if (AFTERMATH.test(line)) return false;
    if (CHAINED.test(line)) chainedErrorsDue++;
    else if (EXCEPTION.test(line)) chainedErrorsDue--;
    else if (!isFrame && !NO_SIGN_OF_LIFE.test(line)) linesPrinted++;
    if (chainedErrorsDue < 0 || linesPrinted > MOST_LINES_AFTER) return true;
  }
  return false;
}

const findSign = (line: string): Cause | undefined => SIGNS.find(([, sign]) => sign.test(line))?.[0];

/** `other` is an error of the program's own, which explains the failure in another way. */
function readLastError(log: string): Cause | 'other' | undefined {
  const lines = splitLines(log);
  const signAt = lines.findLastIndex(findSign);
  const sign = findSign(lines[signAt] ?? '');
  const after = lines.slice(signAt + 1);
  if (after.some((line) => WORKER_CRASHED.test(line))) return 'other';
  if (!sign || wentOn(after)) return after.some((line) => EXCEPTION.test(line)) ? 'other' : undefined;
  return sign === 'disk_full' && isAboutOtherLimit(lines, signAt) ? 'other' : sign;
}

function isAboutOtherLimit(lines: string[], errorAt: number): boolean {
  const error = lines[errorAt] ?? '';
  const failedCall = EXCEPTION.test(error) ? lines.slice(Math.max(0, errorAt - LINES_OF_FAILED_CALL), errorAt) : [];
  return [error, ...failedCall].some((line) => NOT_A_DISK.test(line));
}

/** `logs` are the ends of stderr and of stdout, in that order. */
export function judgeCause({ state, exit_code }: Outcome, evidence: Evidence, logs: string[]): Cause | null {
  if (state === 'timed_out') return evidence.wasStalled ? 'stalled' : null;
  if (state !== 'failed') return null;
  if (evidence.wasKilledForMemory) return 'out_of_memory';
  // A process that is killed or crashes says nothing of it, so its last words are about something else.
  if (exit_code !== null && WORDLESS_EXIT_CODES.includes(exit_code)) return null;
  const lastError = logs.map(readLastError).find(Boolean);
  if (lastError) return lastError === 'other' ? null : lastError;
  return evidence.diskWasFull ? 'disk_full' : null;
}

/** Call it once the job's logs are stored. */
export async function findCause(
  store: Store,
  jobId: string,
  outcome: Outcome,
  { end }: Receipt,
): Promise<Cause | null> {
  if (end?.cause === 'preempted') return 'preempted';
  if (!end || outcome.status !== 'finished') return null;
  const logs = outcome.state === 'failed' ? await readLogEnds(store, jobId) : [];
  return judgeCause(outcome, end.evidence, logs);
}

async function readLogEnds(store: Store, jobId: string): Promise<string[]> {
  const job = await store.jobs.get(jobId);
  const ends = (['stderr', 'stdout'] as const).map(async (stream) => {
    const { start, end } = storedExtent(job, stream);
    // A log that cannot be read is no evidence, and must not keep the job from its outcome.
    const bytes = await store.logs
      .read(job, stream, { start: Math.max(start, end - TAIL_BYTES), end })
      .catch(() => null);
    return bytes?.toString() ?? '';
  });
  return Promise.all(ends);
}
