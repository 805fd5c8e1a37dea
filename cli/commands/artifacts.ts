import type { ToolInput, ToolOutput } from '../../api/client';
import { findMachine, isId } from '../client/names';
import { PatientClient } from '../client/patient-client';
import type { JsonFlag } from '../flags';
import { formatBytes, timeAgo, timeUntil } from '../output/format';
import { type Column, printTable } from '../output/table';
import { note, printJson } from '../output/terminal';

const COLUMNS: Column<ToolOutput<'artifact.list'>['artifacts'][number]>[] = [
  { title: 'ARTIFACT', cell: ({ artifact_id }) => artifact_id },
  { title: 'STATUS', cell: ({ status }) => status },
  { title: 'FILES', cell: ({ file_count }) => file_count, right: true },
  { title: 'SIZE', cell: ({ size_bytes }) => (size_bytes === null ? null : formatBytes(size_bytes)), right: true },
  {
    title: 'KEPT',
    cell: ({ pinned, expires_at }) => (pinned ? 'pinned' : expires_at && timeUntil(expires_at)),
    right: true,
    narrow: 'drop',
  },
  { title: 'CREATED', cell: ({ created_at }) => timeAgo(created_at), right: true, narrow: 'drop' },
  { title: 'EXPERIMENT', cell: ({ experiment_id }) => experiment_id, narrow: 'drop' },
  { title: 'TITLE', cell: ({ title, name }) => title ?? name, narrow: 'cut' },
];

export async function artifacts(
  name: string | undefined,
  { limit, json }: JsonFlag & { limit: number },
): Promise<void> {
  const client = new PatientClient();
  const filter = name === undefined ? {} : await findFilter(client, name.trim());
  const reply = await client.call('artifact.list', { ...filter, limit });
  if (json) return printJson(reply);
  if (reply.artifacts.length === 0) return note('There are no artifacts. A job that is run with --outputs makes one.');
  printTable(reply.artifacts, COLUMNS);
  if (reply.next_page) note('There are more. Raise --limit to see them.');
}

/** An experiment stands for all its machines, and may have artifacts without ever having had one. */
async function findFilter(client: PatientClient, name: string): Promise<ToolInput<'artifact.list'>> {
  const id = name.toLowerCase();
  if (isId('tsk', id)) return { task_id: id };
  const ofExperiment =
    name === '' ? [] : (await client.call('artifact.list', { experiment_id: name, limit: 1 })).artifacts;
  if (ofExperiment.length > 0) return { experiment_id: name };
  return { sandbox_uid: (await findMachine(client, name)).sandbox_uid };
}
