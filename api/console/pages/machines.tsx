import { Hono } from 'hono';
import type { FC } from 'hono/jsx';
import type { Snapshot } from '../../../contract/lease';
import { leaseEnding } from '../../../contract/lease-state';
import {
  listEndedLeases,
  listMachinesInUse,
  listOrphans,
  type MachineInUse,
} from '../../../operations/leases/overview';
import { listSpendByProject } from '../../../operations/projects/spend';
import { checkStore, type StoreHealth } from '../../../operations/store-health';
import type { Lease } from '../../../store/records/leases';
import type { Orphan } from '../../../store/records/orphans';
import { toSnapshot } from '../../views/lease';
import { type Env, listAllProjects } from '../context';
import { cloudTitle, describeHardware, formatRate, formatTime, pluralize, usd } from '../format';
import { renderPage } from '../layout';
import { Badge, Card, type Column, Field, Stats, Submit, Table, When, WithNote } from '../parts';
import { endReason, isStuck, LeaseAction, LeaseBadge } from './lease-parts';

const ENDED_SHOWN = 10;

type Row = Snapshot & { project: string };
type OpenRow = Row & { use: MachineInUse; ending_at: number | null };

const sum = (amounts: (number | null)[]): number => amounts.reduce<number>((total, each) => total + (each ?? 0), 0);

const IDENTITY_COLUMNS: Column<Row>[] = [
  {
    title: 'Machine',
    cell: (row) => (
      <WithNote note={<code>{row.sandbox_uid}</code>}>
        <a class="strong" href={`machines/${row.sandbox_uid}`}>
          {describeHardware(row)}
        </a>
      </WithNote>
    ),
  },
  { title: 'Cloud', cell: (row) => <WithNote note={row.region}>{cloudTitle(row.provider)}</WithNote> },
  { title: 'Project', cell: (row) => <WithNote note={row.active_experiment_ids.join(', ')}>{row.project}</WithNote> },
];
const STATUS_COLUMN: Column<Row> = { title: 'Status', cell: (row) => <LeaseBadge machine={row} /> };
const RATE_COLUMN: Column<Row> = {
  title: 'Rate',
  kind: 'number',
  cell: (row) => (
    <WithNote note={`${row.market === 'spot' ? 'Spot, ' : ''}${usd(row.cost_usd)} so far`}>
      {formatRate(row.price_usd_per_hour)}
    </WithNote>
  ),
};
const ACTION_COLUMN: Column<OpenRow> = {
  title: 'Actions',
  kind: 'actions',
  cell: (row) => <LeaseAction machine={row} use={row.use} />,
};

const EndTime: FC<{ row: Row }> = ({ row }) => {
  if (row.status === 'cleanup_pending') return <WithNote note={endReason(row)}>Once deleted</WithNote>;
  const note = row.auto_extend
    ? 'or later, while a job runs'
    : row.expires_at && formatTime(Date.parse(row.expires_at));
  return (
    <WithNote note={row.expires_at ? note : 'Not ordered yet'}>
      <When at={row.expires_at} />
    </WithNote>
  );
};

const StuckDeletions: FC<{ rows: OpenRow[] }> = ({ rows }) => (
  <Card
    id="stuck"
    tone="bad"
    title={pluralize(rows.length, 'stuck deletion')}
    note="The cloud has not confirmed the deletion, so billing may go on. The service keeps trying."
  >
    <Table<OpenRow>
      rows={rows}
      columns={[
        ...IDENTITY_COLUMNS,
        {
          title: 'Ending since',
          kind: 'prose',
          cell: (row) => (
            <WithNote note={row.detail}>
              <When at={row.ending_at} />
            </WithNote>
          ),
        },
        RATE_COLUMN,
        ACTION_COLUMN,
      ]}
    />
  </Card>
);

const Orphans: FC<{ orphans: Orphan[]; graceMs: number }> = ({ orphans, graceMs }) => (
  <Card
    id="orphans"
    tone="warn"
    title={pluralize(orphans.length, 'orphan')}
    note="These carry this deployment's mark but have no lease on record, so no figure here counts them."
  >
    <Table
      rows={orphans}
      columns={[
        { title: 'Name at the cloud', cell: ({ name }) => <code>{name}</code> },
        { title: 'Cloud', cell: ({ provider }) => cloudTitle(provider) },
        { title: 'First seen', cell: ({ first_seen_at }) => <When at={first_seen_at} /> },
        {
          title: 'Deletion',
          cell: ({ first_seen_at }) =>
            first_seen_at + graceMs > Date.now() ? (
              <When at={first_seen_at + graceMs} />
            ) : (
              <Badge tone="warn">Due</Badge>
            ),
        },
      ]}
    />
  </Card>
);

const StoreAlarms: FC<{ health: StoreHealth }> = ({ health: { problem, warnings } }) => (
  <>
    {problem && <p class="problem">{problem}</p>}
    {warnings.map((warning) => (
      <p class="problem">{warning}</p>
    ))}
  </>
);

export const machinesRoutes = new Hono<Env>().get('/machines', async (c) => {
  const { services } = c.var;
  const search = c.req.query('search')?.trim() ?? '';
  const [projects, inUse, orphans, storeHealth, ended] = await Promise.all([
    listAllProjects(c),
    listMachinesInUse(services),
    listOrphans(services),
    checkStore(services),
    listEndedLeases(services, search, { limit: ENDED_SHOWN, page: c.req.query('page') }),
  ]);
  const spends = await listSpendByProject(
    services,
    projects.map(({ project_id }) => project_id),
  );
  const older = ended.next_page && `machines?${new URLSearchParams({ search, page: ended.next_page })}#ended`;
  const names = new Map(projects.map(({ project_id, label }) => [project_id, label]));
  const toRow = (lease: Lease): Row => ({
    ...toSnapshot(lease),
    project: names.get(lease.project_id) ?? lease.project_id,
  });
  const open = inUse.map(
    (use): OpenRow => ({ ...toRow(use.lease), use, ending_at: leaseEnding(use.lease.state)?.began_at ?? null }),
  );
  const stuck = open.filter(isStuck);
  const billing = open.filter(({ ordered_at }) => ordered_at !== null);
  const unpricedCount = billing.filter(({ price_usd_per_hour }) => price_usd_per_hour === null).length;
  const usdPerHour = sum(billing.map((row) => row.price_usd_per_hour));
  const providerCount = new Set(billing.map(({ provider }) => provider)).size;

  return renderPage(
    c,
    { title: 'Machines', section: 'machines', lead: 'All that may be billing, in every project.', polls: true },
    <>
      <div id="alarms" class="stack" data-live="">
        <StoreAlarms health={storeHealth} />
        {stuck.length > 0 && <StuckDeletions rows={stuck} />}
        {orphans.length > 0 && <Orphans orphans={orphans} graceMs={services.settings.timings.orphanMs} />}
      </div>
      <Stats
        items={[
          {
            label: 'Billing now',
            value: formatRate(usdPerHour),
            note: unpricedCount
              ? `and ${pluralize(unpricedCount, 'machine')} with no price`
              : `${usd(usdPerHour * 24)} a day at this rate`,
          },
          {
            label: 'Machines',
            value: String(billing.length),
            note: `${pluralize(sum(billing.map((row) => row.gpu_count)), 'GPU')} on ${pluralize(providerCount, 'provider')}`,
          },
          {
            label: 'Spent today',
            value: usd(sum(spends.map(({ today }) => today.accrued))),
            note: 'since 00:00 UTC',
          },
          {
            label: 'Committed',
            value: usd(sum(spends.map(({ committed }) => committed))),
            note: 'if every lease runs to its end',
          },
        ]}
      />
      <Card id="live" title="Live" live>
        <Table
          rows={open.filter((row) => !isStuck(row))}
          columns={[
            ...IDENTITY_COLUMNS,
            STATUS_COLUMN,
            RATE_COLUMN,
            { title: 'Ends', cell: (row) => <EndTime row={row} /> },
            ACTION_COLUMN,
          ]}
          empty={
            <>
              No machine is live. Agents can rent from the clouds that are enabled in{' '}
              <a href="settings/compute">Settings</a>.
            </>
          }
        />
      </Card>
      <Card id="ended" title="Ended" note="The last to end comes first.">
        <search>
          <form method="get" action="machines#ended" class="form inline">
            <Field name="search" label="Search" value={search} placeholder="Id, provider, project or experiment" />
            <Submit>Find</Submit>
          </form>
        </search>
        <div id="ended-list" data-live="">
          <Table
            rows={ended.items.map(toRow)}
            columns={[
              ...IDENTITY_COLUMNS,
              STATUS_COLUMN,
              { title: 'Cost', kind: 'number', cell: (row) => usd(row.cost_usd) },
              {
                title: 'Ended',
                cell: (row) => (
                  <WithNote note={endReason(row)}>
                    <When at={row.terminated_at} />
                  </WithNote>
                ),
              },
            ]}
            empty={search ? 'No ended machine matches.' : 'None yet.'}
          />
          {older && (
            <p class="empty">
              <a href={older}>Older machines</a>
            </p>
          )}
        </div>
      </Card>
    </>,
  );
});
