import { z } from 'zod';
import type { EndCause, Extent } from '../../contract/job';
import { KiB } from '../../contract/limits';

/** What a job's supervisor found at its end. That of an earlier release looked for none of it. */
export interface Evidence {
  cpuSeconds?: number;
  /** The kernel killed one of the job's own processes for memory. */
  wasKilledForMemory: boolean;
  /** The MiB that this process had. */
  killedMemory?: number;
  /** Its stop was for being quiet too long. */
  wasStalled: boolean;
  diskWasFull: boolean;
}

/** What a machine says of one job. Times are on the service's clock. */
export interface Receipt {
  label: string;
  kind: 'run' | 'merv_run';
  phase: 'absent' | 'running' | 'ended';
  /** Set when it has ended. */
  end: { cause: EndCause; code: number | null; leftovers: boolean; at: number; evidence: Evidence } | null;
  startedAt: number;
  stdout: Extent;
  stderr: Extent;
  /** Output was thrown away because the disk was full. */
  dropped: boolean;
  /** Once it is being stopped: when whatever is left of it gets SIGKILL. */
  killAt: number | null;
  /** The command line of a `merv_run` launch, where the watch has sent it along. */
  command?: string;
}

const LINE = /^receipt 2(?: [a-z][a-z0-9_]*=[!-~]*)+$/;
const NONE = z.literal('-').transform(() => null);
const flag = z.enum(['0', '1']).transform((digit) => digit === '1');
const wholeNumber = z
  .string()
  .regex(/^\d{1,15}$/)
  .transform(Number);
const exitCode = z
  .string()
  .regex(/^\d{1,3}$/)
  .transform(Number)
  .refine((code) => code <= 255);

/** The fields that this reader knows, as docs/runner.md lists them. Any other is ignored. */
const Fields = z.object({
  label: z.string().regex(/^(?!\.+$)[\w.-]{1,128}$/),
  kind: z.enum(['run', 'merv_run']),
  phase: z.enum(['absent', 'running', 'ended']),
  reason: NONE.or(z.enum(['exit', 'launch_failed', 'timeout', 'cancel', 'lease_ended', 'preempted', 'lost'])),
  code: NONE.or(exitCode),
  leftovers: flag,
  started: wholeNumber,
  finished: wholeNumber,
  dropped: flag,
  stdout_start: wholeNumber,
  stdout_end: wholeNumber,
  stderr_start: wholeNumber,
  stderr_end: wholeNumber,
  kill_at: wholeNumber,
  now: wholeNumber,
  // These only explain an outcome, so a bad one must not cost the receipt.
  cpu_ms: wholeNumber.optional().catch(undefined),
  oom: flag.catch(false),
  killed_kb: wholeNumber.optional().catch(undefined),
  stalled: flag.catch(false),
  disk_full: flag.catch(false),
});
type Fields = z.infer<typeof Fields>;

/** A job can write anything on its machine, so whatever is not a whole and consistent receipt is null. */
export function parseReceipt(line: string, now = Date.now()): Receipt | null {
  const fields = readFields(line);
  if (!fields || !isConsistent(fields)) return null;

  /** A time of 0 is one that the machine does not know. No time may lie in the future. */
  const toServiceClock = (machineTime: number): number => {
    if (machineTime === 0) return now;
    const age = Math.max(0, fields.now - machineTime);
    return Math.max(0, now - age);
  };
  const { label, kind, phase, reason, code, leftovers, dropped } = fields;
  return {
    label,
    kind,
    phase,
    end:
      reason === null
        ? null
        : { cause: reason, code, leftovers, at: toServiceClock(fields.finished), evidence: toEvidence(fields) },
    startedAt: toServiceClock(fields.started),
    stdout: { start: fields.stdout_start, end: fields.stdout_end },
    stderr: { start: fields.stderr_start, end: fields.stderr_end },
    dropped,
    killAt: fields.kill_at === 0 ? null : now + (fields.kill_at - fields.now),
  };
}

function toEvidence({ cpu_ms, oom, killed_kb, stalled, disk_full }: Fields): Evidence {
  return {
    cpuSeconds: cpu_ms === undefined ? undefined : cpu_ms / 1000,
    wasKilledForMemory: oom,
    killedMemory: killed_kb ? Math.round(killed_kb / KiB) : undefined,
    wasStalled: stalled,
    diskWasFull: disk_full,
  };
}

function readFields(line: string): Fields | undefined {
  if (!LINE.test(line)) return undefined;
  const known = new Map<string, string>();
  for (const [, name = '', value = ''] of line.matchAll(/ (\w+)=(\S*)/g)) {
    if (!Object.hasOwn(Fields.shape, name)) continue;
    if (known.has(name)) return undefined;
    known.set(name, value);
  }
  return Fields.safeParse(Object.fromEntries(known)).data;
}

function isConsistent(fields: Fields): boolean {
  const hasEnded = fields.phase === 'ended';
  const reasonFits = hasEnded === (fields.reason !== null);
  const needsCode = hasEnded && fields.reason !== 'lost';
  const codeFits = needsCode === (fields.code !== null);
  const extentsFit = fields.stdout_start <= fields.stdout_end && fields.stderr_start <= fields.stderr_end;
  return reasonFits && codeFits && extentsFit;
}
