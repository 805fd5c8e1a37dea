import { z } from 'zod';
import { isOpen, JobState, type Output } from '../../contract/job';
import { KiB, LIMITS } from '../../contract/limits';
import { bytesToRead, cutPage, type Range } from '../../operations/jobs/log-page';
import type { JobRow } from '../../store/records/jobs';
import { machineAdvice } from './machine-advice';
import { renderScreen } from './screen';

/** Progress bars shrink to almost nothing, so far more is read than is shown. */
const EXTRA_BYTES_READ = 256 * KiB;
/** In a transcript this short, the line between the streams would take the place of the output. */
const TOO_SHORT_TO_DIVIDE_BYTES = 64;

export const TerminalReply = z.object({
  available: z.boolean(),
  job_id: z.string().nullable(),
  job_state: JobState.nullable(),
  command_running: z.boolean(),
  last_exit_code: z.number().nullable(),
  truncated: z.boolean(),
  transcript: z.string(),
  ...machineAdvice,
});
type TerminalReply = z.infer<typeof TerminalReply>;

export const EMPTY_TERMINAL: Readonly<TerminalReply> = {
  available: false,
  job_id: null,
  job_state: null,
  command_running: false,
  last_exit_code: null,
  truncated: false,
  transcript: '',
  hint: 'No job has run. Plain SSH commands leave no transcript: use sandbox.run or merv_run.',
};

/** How much of each log to read for a transcript of `maxBytes`. */
export const transcriptRange = (maxBytes: number): Range => ({
  tail: Math.min(LIMITS.logPageBytes, maxBytes + EXTRA_BYTES_READ),
});

/** Each stream gets half of `maxBytes`, and whatever the other does not need. */
export async function toTerminalReply(
  job: JobRow,
  stdout: Output,
  stderr: Output,
  maxBytes: number,
): Promise<TerminalReply> {
  const screens = await Promise.all([renderScreen(stdout.text), renderScreen(stderr.text)]);
  const [{ text: out }, { text: err }] = screens;
  const needsDivider = out !== '' && err !== '' && maxBytes > TOO_SHORT_TO_DIVIDE_BYTES;
  const lineEnd = out.endsWith('\n') ? '' : '\n';
  const divider = needsDivider ? `${lineEnd}--- stderr ---\n` : '';
  const room = maxBytes - divider.length;
  const shownErr = lastBytes(err, Math.max(Math.floor(room / 2), room - Buffer.byteLength(out)));
  const shownOut = lastBytes(out, room - Buffer.byteLength(shownErr));
  const readAll = stdout.start === 0 && stderr.start === 0 && !screens.some(({ isCut }) => isCut);
  const showsAllRead = shownOut === out && shownErr === err;
  return {
    available: true,
    job_id: job.id,
    job_state: job.state,
    command_running: isOpen(job),
    last_exit_code: job.exit_code,
    transcript: shownOut + divider + shownErr,
    truncated: !readAll || !showsAllRead,
  };
}

function lastBytes(text: string, count: number): string {
  const bytes = Buffer.from(text);
  const whole = { start: 0, end: bytes.length };
  const range = { tail: count };
  return cutPage(whole, range, bytes.subarray(bytesToRead(whole, range).start), true).bytes.toString();
}
