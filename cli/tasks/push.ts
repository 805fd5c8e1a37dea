import { realpathSync } from 'node:fs';
import { basename, join, posix } from 'node:path';
import { pipeline, Readable } from 'node:stream';
import { createGzip } from 'node:zlib';
import { WriteEntry } from 'tar';
import { type ErrorBody, errorMessage } from '../../contract/errors';
import type { Skipped } from '../../contract/files';
import { LIMITS } from '../../contract/limits';
import { fetchWithoutProxy } from '../../contract/proxy';
import { isWithin } from '../../machine/files/paths';
import type { PatientClient } from '../client/patient-client';
import { notePushed } from '../client/pushing';
import { type Source, scanSource } from '../files/push-plan';
import { formatBytes } from '../output/format';
import { showProgress, stopProgress } from '../output/terminal';

// A task's machines come and go with no command line there to push to them, so `--push` stores each path as an object.

const END_OF_ARCHIVE_BYTES = 1024;

export interface Input {
  object_id: string;
  path: string;
}

/** Gives a task's `inputs`, which put each path where `push` would. If one fails, none is kept. */
export async function uploadInputs(client: PatientClient, paths: string[]): Promise<Input[]> {
  if (paths.length > LIMITS.inputsPerTask)
    throw new Error(`--push: give at most ${LIMITS.inputsPerTask} paths. Push the folder that holds them.`);
  const inputs: Input[] = [];
  const left_out: string[] = [];
  const skipped: Skipped[] = [];
  try {
    for (const path of paths) {
      const source = await scanSource(path, { all: false });
      const name = `push ${basename(join(source.base, source.name))}`.slice(0, LIMITS.nameLength);
      const request = { path: '.', name, kind: 'other', folder: true } as const;
      const { object, upload_url = '' } = await client.call('storage.submit', request);
      const input = { object_id: object.id, path: placeOnMachine(source) };
      inputs.push(input);
      await upload(path, pack(listMembers(source)), upload_url);

      const stored = await client.call('storage.find', { object_id: object.id });
      const notStored = (stored.object?.skipped ?? []).map((each) => ({
        ...each,
        path: posix.join(input.path, each.path),
      }));
      left_out.push(...source.ignored);
      skipped.push(...source.skipped, ...notStored);
    }
  } catch (error) {
    await discardInputs(client, inputs);
    throw error;
  }
  stopProgress();
  if (paths.length > 0) notePushed({ paths, left_out, skipped });
  return inputs;
}

/** One that cannot be deleted expires by itself. */
export async function discardInputs(client: PatientClient, inputs: Input[]): Promise<void> {
  for (const { object_id } of inputs)
    await client.call('storage.object', { object_id, action: 'delete' }, 0).catch(() => {});
}

/** A single file travels as a folder that holds only it, so that it keeps its mode. */
const placeOnMachine = ({ name, isFolder }: Source): string => (isFolder ? name || '.' : posix.dirname(name));

/** Each path within the archive, with where it is on this computer. A path that was named is followed if it is a link. */
function listMembers({ base, name, isFolder, folders, files, links }: Source): Map<string, string> {
  const real = realpathSync(join(base, name));
  if (!isFolder) return new Map([[basename(name), real]]);
  const members = [...folders, ...files, ...links.keys()]
    .map((path) => posix.relative(`/${name}`, `/${path}`))
    .filter((path) => path !== '' && !isWithin('..', path));
  if (members.length === 0)
    throw new Error(`There is nothing to push in "${name || '.'}", apart from what git ignores.`);
  return new Map(members.map((path) => [path, join(real, path)]));
}

/** One member at a time, because `tar.create` can hang or crash on files that are hard links to each other. */
async function* pack(members: Map<string, string>): AsyncGenerator<Buffer> {
  for (const [path, absolute] of members) yield* new WriteEntry(path, { absolute, strict: true });
  yield Buffer.alloc(END_OF_ARCHIVE_BYTES);
}

async function upload(path: string, archive: AsyncIterable<Buffer>, url: string): Promise<void> {
  let sent = 0;
  async function* countBytes(): AsyncIterable<Buffer> {
    for await (const chunk of archive) {
      sent += chunk.length;
      showProgress(`Pushing "${path}"`, formatBytes(sent));
      yield chunk;
    }
  }
  try {
    const body = Readable.toWeb(pipeline(countBytes(), createGzip({ level: 1 }), () => {})) as ReadableStream;
    // If it might have to follow a redirect, fetch would keep all of the body in memory.
    const response = await fetchWithoutProxy(url, {
      method: 'PUT',
      body,
      duplex: 'half',
      redirect: 'error',
      window: null,
    });
    const reply = (await response.json()) as { error?: ErrorBody };
    if (!response.ok) throw new Error(reply.error?.message ?? `HTTP ${response.status}`);
  } catch (error) {
    throw new Error(
      `Could not push ${path} (${errorMessage((error as Error).cause ?? error)}). Nothing was submitted.`,
    );
  }
}
