import { isLive, type LeaseStatus, type Snapshot } from '../../contract/lease';
import { type ListedMachine, listMachines } from '../client/names';
import { PatientClient } from '../client/patient-client';
import type { JsonFlag } from '../flags';
import { formatGpus, formatOfferPrice, formatUsd, timeUntil } from '../output/format';
import { type Column, printTable } from '../output/table';
import { note, printJson } from '../output/terminal';
import { formatGpuUse } from '../output/usage';

const COLUMNS: Column<ListedMachine>[] = [
  { title: 'MACHINE', cell: (machine) => machine.sandbox_uid },
  { title: 'EXPERIMENT', cell: (machine) => machine.active_experiment_ids.join(', ') || null, narrow: 'cut' },
  { title: 'STATUS', cell: describeStatus },
  { title: 'LEFT', cell: timeLeft, right: true },
  { title: 'PRICE/H', cell: formatOfferPrice, right: true },
  { title: 'COST', cell: (machine) => formatUsd(machine.cost_usd), right: true, narrow: 'drop' },
  { title: 'GPU', cell: formatGpus, narrow: 'drop' },
  { title: 'GPU USE', cell: formatGpuUse, right: true, narrow: 'drop' },
  { title: 'PROVIDER', cell: (machine) => machine.provider, narrow: 'drop' },
  { title: 'TYPE', cell: (machine) => machine.instance_type, narrow: 'drop' },
];

export async function ls({ all, json }: JsonFlag & { all?: boolean }): Promise<void> {
  const statuses: LeaseStatus[] = ['provisioning', 'running', 'cleanup_pending'];
  if (all) statuses.push('terminated');
  const sandboxes = await listMachines(new PatientClient(), statuses);
  if (json) return printJson({ sandboxes });
  if (sandboxes.length === 0) return note('No machine is billing. Rent one with `merv-sandboxes rent`.');
  printTable(sandboxes, COLUMNS);
}

function describeStatus({ status, reachable, end_reason }: Snapshot): string {
  switch (status) {
    case 'provisioning':
      return 'starting';
    case 'running':
      return reachable === false ? 'unreachable' : 'running';
    case 'cleanup_pending':
      return 'deleting';
    case 'terminated':
      return `ended: ${end_reason}`;
  }
}

function timeLeft(machine: Snapshot): string | null {
  return isLive(machine) && machine.expires_at ? timeUntil(machine.expires_at) : null;
}
