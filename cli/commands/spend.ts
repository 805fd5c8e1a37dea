import { PatientClient } from '../client/patient-client';
import type { JsonFlag } from '../flags';
import { formatUsd, timeUntil } from '../output/format';
import { type Column, printTable } from '../output/table';
import { print, printJson } from '../output/terminal';

interface Amounts {
  accrued_usd: number;
  committed_usd: number;
}

function printSection<Row extends Amounts>(rows: Row[], first: Column<Row>, ...more: Column<Row>[]): void {
  if (rows.length === 0) return;
  print('');
  printTable(rows, [
    { ...first, narrow: 'cut' },
    { title: 'SPENT', cell: (row) => formatUsd(row.accrued_usd), right: true },
    { title: 'COMMITTED', cell: (row) => formatUsd(row.committed_usd), right: true },
    ...more,
  ]);
}

export async function spend({ days, json }: JsonFlag & { days: number }): Promise<void> {
  const report = await new PatientClient().call('spend.report', { days });
  if (json) return printJson(report);
  const describeAmounts = ({ accrued_usd, committed_usd }: Amounts): string =>
    `${formatUsd(accrued_usd)} spent, ${formatUsd(committed_usd)} committed`;
  print(`Now:         ${formatUsd(report.usd_per_hour)} an hour`);
  print(`Today (UTC): ${describeAmounts(report.today)}`);
  print(`This month:  ${describeAmounts(report.month)}`);
  if (report.spot) {
    const { cost_usd, on_demand_cost_usd } = report.spot;
    print(
      `Spot:        ${formatUsd(cost_usd)} spent, where on demand would have cost ${formatUsd(on_demand_cost_usd)}`,
    );
  }
  printSection(report.by_day, { title: 'DAY', cell: (row) => row.day });
  printSection(report.by_provider, { title: 'PROVIDER', cell: (row) => row.provider });
  printSection(
    report.by_experiment,
    { title: 'EXPERIMENT', cell: (row) => row.experiment_id },
    { title: 'LEFT', cell: (row) => (row.left_usd === null ? null : formatUsd(row.left_usd)), right: true },
  );
  printSection(
    report.limits,
    {
      title: 'LIMIT',
      cell: (row) => `${row.provider ?? 'project'}, ${formatUsd(row.size)} ${row.limit.replace('_limit_usd', '')}`,
    },
    { title: 'LEFT', cell: (row) => formatUsd(row.left_usd), right: true },
    { title: 'RESETS IN', cell: (row) => row.resets_at && timeUntil(row.resets_at), right: true, narrow: 'drop' },
  );
}
