import { statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import type { ToolInput } from '../../api/client';
import { NEVER_UPLOADED, type StoredObject } from '../../contract/files';
import { LIMITS } from '../../contract/limits';
import { toKey } from '../../machine/files/facts';
import { pullStored } from '../client/artifacts';
import { findMachine } from '../client/names';
import { PatientClient } from '../client/patient-client';
import { noteLeftOut } from '../client/pulling';
import type { JsonFlag } from '../flags';
import { formatBytes, shortList, timeAgo, timeUntil } from '../output/format';
import { type Column, printTable } from '../output/table';
import { note, print, printJson, stopProgress } from '../output/terminal';
import { awaitCopy } from '../storage/copy-job';
import { printFolder } from '../storage/folder-view';
import { describeFile, hashFiles, listFolder } from '../storage/local-tree';
import { describeObject, findStored, idOf, listObjects, type StoredId } from '../storage/names';
import { uploadEntries } from '../storage/upload';

interface MachineFlag extends JsonFlag {
  machine?: string;
}

interface PutFlags extends MachineFlag {
  name?: string;
  kind: ToolInput<'storage.submit'>['kind'];
  pin?: boolean;
}

export async function put(path: string, flags: PutFlags): Promise<void> {
  const client = new PatientClient();
  const { object_id, sent } =
    flags.machine === undefined ? await putFromHere(client, path, flags) : await putFromMachine(client, path, flags);
  const { object } = await (flags.pin
    ? client.call('storage.object', { object_id, action: 'pin' })
    : client.call('storage.find', { object_id }));
  if (!object) return;
  noteLeftOut({ missing: [], skipped: object.skipped });
  if (flags.json) printJson({ object, sent });
  else print(describeObject(object));
  const lacksFiles = object.status !== 'available' || object.skipped.length > 0;
  if (object.error) note(object.error);
  if (lacksFiles) process.exitCode = 1;
}

interface Put {
  object_id: string;
  sent?: { files: number; bytes: number };
}

async function putFromHere(client: PatientClient, typed: string, { name, kind }: PutFlags): Promise<Put> {
  const stats = statSync(typed, { throwIfNoEntry: false });
  if (!stats) throw new Error(`There is no "${typed}" here. For a path on a machine, add --machine.`);
  const folder = stats.isDirectory();
  if (!folder && !stats.isFile()) throw new Error(`"${typed}" is not a file or a folder.`);
  if (!folder && stats.size > LIMITS.objectBytes) throw new Error('One file may have at most 50 GiB. Put its folder.');

  const path = resolve(typed);
  const { entries, leftOut } = folder ? listFolder(path) : { entries: [describeFile(path, toKey(basename(path)))] };
  if (leftOut) {
    const found = leftOut.length > 0 ? `: ${shortList(leftOut)}` : '';
    note(`Only ${NEVER_UPLOADED.join(' and ')} are left out, whatever git ignores${found}`);
  }
  const files = entries.filter(({ type }) => type === 'file');
  await hashFiles(files);
  const claims = folder ? { folder } : { sha256: files[0]?.sha256, size_bytes: files[0]?.size };
  const { object, upload_url = '' } = await client.call('storage.submit', { path, name, kind, ...claims });
  const sent = await uploadEntries(upload_url, entries);
  stopProgress();
  note(
    `Sent ${sent.files} of ${files.length} files (${formatBytes(sent.bytes)}). No content is sent that the project has.`,
  );
  return { object_id: object.id, sent };
}

async function putFromMachine(client: PatientClient, path: string, { machine, name, kind }: PutFlags): Promise<Put> {
  const { sandbox_uid } = await findMachine(client, machine);
  const { object, job } = await client.call('storage.submit', { sandbox_uid, path, name, kind });
  if (job) await awaitCopy(client, job);
  return { object_id: object.id };
}

export async function get(name: string, typedPath: string | undefined, { machine, json }: MachineFlag): Promise<void> {
  const client = new PatientClient();
  const stored = await findStored(client, name);
  // Without a machine this only describes the copy.
  const { object } = await client.call('storage.fetch', { ...stored, path: 'any' });
  const ownName = object.kind === 'artifact' && object.folder ? object.id : basename(object.name);
  if (typedPath === undefined && ['', '.', '..'].includes(ownName)) throw new Error('Say which path it is to have.');
  const path = typedPath ?? ownName;

  const isFolderHere = machine === undefined && statSync(path, { throwIfNoEntry: false })?.isDirectory();
  const goesIntoFolder = !object.folder && typedPath !== undefined && (isFolderHere || /(^|\/)\.?$/.test(path));
  const destination = goesIntoFolder ? join(path, ownName) : path;
  if (machine === undefined) await getHere(client, object, resolve(destination));
  else await getOntoMachine(client, stored, destination, machine);

  stopProgress();
  note(`Copied ${describeObject(object)} to ${destination}`);
  if (json) printJson({ object, path: destination });
  if (object.status === 'available') return;
  note(object.error ?? 'It is still being saved, and this is its last save.');
  process.exitCode = 1;
}

async function getHere(client: PatientClient, object: StoredObject, path: string): Promise<void> {
  const facts = await client.call('artifact.get', { artifact_id: object.id, path: '.', limit: 1 });
  // What was skipped when it was stored was reported then.
  const pulled = object.folder
    ? await pullStored({ ...facts, skipped: [] }, 'folder', [], path)
    : await pullStored({ ...facts, name: basename(path) }, 'file', [], dirname(path));
  noteLeftOut(pulled);
  if (pulled.skipped.length > 0) process.exitCode = 1;
}

async function getOntoMachine(client: PatientClient, stored: StoredId, path: string, machine: string): Promise<void> {
  const { sandbox_uid } = await findMachine(client, machine);
  const { job } = await client.call('storage.fetch', { ...stored, sandbox_uid, path });
  if (job) await awaitCopy(client, job);
}

const COLUMNS: Column<StoredObject>[] = [
  { title: 'NAME', cell: describeObject, narrow: 'cut' },
  { title: 'KIND', cell: ({ kind }) => kind, narrow: 'drop' },
  { title: 'STATUS', cell: ({ status }) => status },
  { title: 'FILES', cell: ({ file_count }) => file_count, right: true },
  { title: 'SIZE', cell: ({ size_bytes }) => (size_bytes === null ? null : formatBytes(size_bytes)), right: true },
  {
    title: 'KEPT',
    cell: ({ pinned, expires_at }) => (pinned ? 'pinned' : expires_at && timeUntil(expires_at)),
    right: true,
  },
  { title: 'CREATED', cell: ({ created_at }) => timeAgo(created_at), right: true, narrow: 'drop' },
  { title: 'ID', cell: ({ id }) => id, narrow: 'drop' },
];

export async function ls(name: string | undefined, path: string | undefined, { json }: JsonFlag): Promise<void> {
  const client = new PatientClient();
  if (name !== undefined) {
    const artifact_id = idOf(await findStored(client, name));
    return printFolder((range) => client.call('artifact.get', { artifact_id, path: path ?? '.', ...range }), json);
  }
  const objects = await listObjects(client);
  if (json) return printJson({ objects });
  if (objects.length === 0) return note('Storage is empty. Add to it with `merv-sandboxes storage put`.');
  printTable(objects, COLUMNS);
}

export async function pin(name: string, { off, json }: JsonFlag & { off?: boolean }): Promise<void> {
  const client = new PatientClient();
  const action = off ? 'unpin' : 'pin';
  const { object } = await client.call('storage.object', { ...(await findStored(client, name)), action });
  if (json) return printJson({ object });
  note(`${describeObject(object)} is kept ${object.expires_at ? `for ${timeUntil(object.expires_at)}` : 'for good'}.`);
}

export async function rm(name: string, { json }: JsonFlag): Promise<void> {
  const client = new PatientClient();
  const stored = await findStored(client, name, { mustBeExact: true });
  const { object } = await client.call('storage.object', { ...stored, action: 'delete' });
  if (json) return printJson({ object });
  note(`Deleted ${describeObject(object)}.`);
}
