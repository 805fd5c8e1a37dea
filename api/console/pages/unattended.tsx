import type { Child, FC } from 'hono/jsx';
import type { Snapshot } from '../../../contract/lease';
import type { Attempt } from '../../../contract/unattended';
import { cloudTitle, formatBytes, formatDuration, formatRate, humanize } from '../format';
import { Badge, Card, Table, When, WithNote } from '../parts';

/** The rows of a machine's details that say what its lease does by itself. */
export const unattendedFacts = (machine: Snapshot): [string, Child][] => [
  ['Extends itself', machine.auto_extend && 'While a job runs'],
  ['Ends when idle for', machine.idle_timeout_seconds && formatDuration(machine.idle_timeout_seconds * 1000)],
  ['Keeps at its end', machine.retain?.join(', ')],
  ['Saved so far', machine.saved_bytes > 0 && formatBytes(machine.saved_bytes)],
];

export const Attempts: FC<{ attempts: Attempt[] }> = ({ attempts }) => (
  <Card id="offers-tried" title="Offers tried">
    <Table
      rows={attempts}
      columns={[
        {
          title: 'Offer',
          cell: ({ provider, region, instance_type }) => (
            <WithNote note={[cloudTitle(provider), region].filter(Boolean).join(', ')}>{instance_type}</WithNote>
          ),
        },
        {
          title: 'Outcome',
          cell: ({ outcome, detail }) => (
            <WithNote note={detail}>
              <Badge tone={outcome === 'ordered' ? 'good' : 'warn'}>{humanize(outcome)}</Badge>
            </WithNote>
          ),
        },
        { title: 'Rate', kind: 'number', cell: (attempt) => formatRate(attempt.price_usd_per_hour) },
        { title: 'Tried', cell: ({ at }) => <When at={at} /> },
      ]}
    />
  </Card>
);
