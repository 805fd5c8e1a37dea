import { PassThrough, pipeline } from 'node:stream';
import { Refusal } from '../contract/errors';
import { DATASET_FOLDER } from '../contract/lease';
import { LIMITS } from '../contract/limits';
import type { Command } from '../machine/connection';
import { isWithin } from '../machine/paths';
import { type Machine, MachineRefused } from '../machine/pool';
import { packArguments, select } from '../machine/selection';
import type { Store } from '../store';
import { type FileRow, StoreFailed } from '../store/files';
import type { Ending } from '../store/jobs';

/** A command's output, which ends without an error only if the command did. */
export async function* outputOf({ stdin, stdout, exit }: Command): AsyncIterable<Buffer> {
  stdin.end();
  // Packet by packet: a byte stream's iterator copies all that wait into one. A failure comes out of the iteration.
  yield* pipeline(stdout, new PassThrough({ objectMode: true }), () => {});
  await exit;
}

/** Whether trying again would meet the same answer. An outage is not final. */
export const isFinal = (error: unknown): error is Error =>
  error instanceof Refusal || error instanceof MachineRefused || error instanceof StoreFailed;

export interface Capture {
  workdir: string;
  folder: string;
  paths: string[];
}

/** A job's `detail`, with whatever its artifact lacks. */
export function withOutputsNoted({ detail }: Ending, artifact: FileRow | undefined): string | null {
  const lack =
    artifact?.status === 'available'
      ? artifact.skipped !== '[]' && 'Some of its outputs were skipped.'
      : `Its outputs were not kept: ${artifact?.error}`;
  return [detail, lack].filter(Boolean).join(' ') || null;
}

/** Asked before the folder is looked through, since what lies outside may be any size. */
async function requireNoWayOut(machine: Machine, workdir: string, folder: string): Promise<void> {
  if (folder === workdir || !isWithin(workdir, folder)) return;
  const real = async (path: string): Promise<string> => (await select(machine, path, [], path)).realFolder;
  const target = await real(folder);
  if (!isWithin(workdir, target) && !isWithin(await real(workdir), target))
    throw new Refusal('invalid_input', `${folder} is a link that leads outside ${workdir}.`);
}

/** Packs paths on the machine into `artifact`, which ends available or failed with the cause. An outage throws. */
export async function capture(
  store: Store,
  machine: Machine,
  artifact: FileRow,
  { workdir, folder, paths }: Capture,
  cancelled: AbortSignal,
): Promise<void> {
  if (artifact.status !== 'uploading') return;
  const deadline = AbortSignal.timeout(LIMITS.captureSeconds * 1000);
  try {
    await requireNoWayOut(machine, workdir, folder);
    const selection = await select(machine, folder, paths, `${workdir}/${DATASET_FOLDER}`);
    if (selection.paths.length === 0)
      throw new Refusal('not_found', `None of these could be taken from ${folder}: ${JSON.stringify(paths)}.`);
    const skipped = [
      ...selection.skipped,
      ...selection.missing.map((path) => ({ path, reason: 'It does not exist.' })),
    ];
    await machine.transfer(packArguments(selection), AbortSignal.any([cancelled, deadline]), (command) =>
      store.files.receive(artifact, outputOf(command), LIMITS.captureBytes, skipped),
    );
  } catch (error) {
    if (deadline.aborted)
      await store.files.fail(
        artifact.id,
        `It took longer than ${LIMITS.captureSeconds} s. Use storage.submit for large files.`,
      );
    else if (isFinal(error)) await store.files.fail(artifact.id, error.message);
    else throw error;
  }
}
