import { LIMITS } from '../../contract/limits';
import { fetchWithoutProxy } from '../../contract/proxy';
import { findMachine, isId } from '../client/names';
import { PatientClient } from '../client/patient-client';
import { formatBytes } from '../output/format';
import { printFolder, type Viewer } from '../storage/folder-view';
import { findStored, idOf } from '../storage/names';

const write = (bytes: string | Uint8Array): Promise<unknown> =>
  new Promise((done) => process.stdout.write(bytes, done));

export async function cat(first: string, second: string | undefined, { machine }: { machine?: string }): Promise<void> {
  const client = new PatientClient();
  const view = await (second === undefined ? viewMachine(client, machine, first) : viewSource(client, first, second));
  let page = await view({ limit: LIMITS.logPageBytes });
  if (page.kind === 'folder') return printFolder(view);
  if (page.kind !== 'text') return writeBytes(page);

  // A file that grows is printed as far as it reached at first, so that the command ends.
  const length = page.total_length ?? 0;
  for (;;) {
    await write(page.text ?? '');
    if (!page.text || (page.end ?? length) >= length) return;
    page = await view({ offset: page.end, limit: LIMITS.logPageBytes });
  }
}

async function viewMachine(client: PatientClient, name: string | undefined, path: string): Promise<Viewer> {
  const { sandbox_uid } = await findMachine(client, name, { orLatest: true });
  return (range) => client.call('sandbox.read', { sandbox_uid, path, ...range });
}

async function viewSource(client: PatientClient, source: string, path: string): Promise<Viewer> {
  const id = source.trim().toLowerCase();
  if (isId('sbx', id)) return viewMachine(client, id, path);
  const artifact_id = isId('job', id)
    ? (await client.call('sandbox.job', { job_id: id })).artifact_id
    : idOf(await findStored(client, source));
  if (!artifact_id)
    throw new Error(`${id} has no artifact. A job gets one at its first save, if it was run with --outputs.`);
  return (range) => client.call('artifact.get', { artifact_id, path, ...range });
}

async function writeBytes({ path, size_bytes, base64, download_url }: Awaited<ReturnType<Viewer>>): Promise<void> {
  const problem = `${path} is not text (${formatBytes(size_bytes)}).`;
  if (base64 === undefined && !download_url) throw new Error(`${problem} Get it with \`merv-sandboxes pull\`.`);
  if (process.stdout.isTTY) throw new Error(`${problem} Send it to a file with >.`);
  if (base64 !== undefined) return void (await write(Buffer.from(base64, 'base64')));
  const { ok, body, status } = await fetchWithoutProxy(download_url ?? '');
  if (!ok || !body) throw new Error(`Could not download ${path} (HTTP ${status}).`);
  for await (const chunk of body) await write(chunk);
}
