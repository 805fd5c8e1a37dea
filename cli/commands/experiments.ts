import type { ToolInput, ToolOutput } from '../../api/client';
import { PatientClient } from '../client/patient-client';
import type { JsonFlag } from '../flags';
import { formatUsd, timeAgo } from '../output/format';
import { type Column, printTable } from '../output/table';
import { note, printJson } from '../output/terminal';

const COLUMNS: Column<ToolOutput<'experiment.list'>['experiments'][number]>[] = [
  { title: 'EXPERIMENT', cell: ({ experiment_id }) => experiment_id, narrow: 'cut' },
  { title: 'STATUS', cell: ({ status }) => status },
  { title: 'COST', cell: ({ cost_usd }) => formatUsd(cost_usd), right: true },
  { title: 'USED', cell: ({ last_used_at }) => timeAgo(last_used_at), right: true, narrow: 'drop' },
  { title: 'LIVE MACHINES', cell: ({ sandbox_uids }) => sandbox_uids.join(' ') || null, narrow: 'cut' },
];

export async function experiments({ json, status, limit }: JsonFlag & ToolInput<'experiment.list'>): Promise<void> {
  const reply = await new PatientClient().call('experiment.list', { status, limit });
  if (json) return printJson(reply);
  if (reply.experiments.length === 0)
    return note('There are none. An experiment exists once a machine is rented with --experiment.');
  printTable(reply.experiments, COLUMNS);
  if (reply.next_page) note('There are more. Raise --limit to see them.');
}
