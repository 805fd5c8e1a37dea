import type { FC } from 'hono/jsx';
import type { Artifact } from '../../../contract/files';
import type { Snapshot } from '../../../contract/lease';
import { formatBytes, humanize, pluralize } from '../format';
import { Badge, Card, Table, When, WithNote } from '../parts';

const SKIPPED_NAMED = 10;

function describeOrigin({ artifact_id, job_id }: Artifact, machine: Snapshot): string | undefined {
  if (artifact_id === machine.retained_artifact_id) return 'Retained';
  if (artifact_id === machine.rescued_artifact_id) return 'Rescued';
  return job_id ? 'From a job' : undefined;
}

/** Only an artifact that lacks nothing is green. */
export const ArtifactBadge: FC<{ artifact: Artifact }> = ({ artifact: { status, skipped, saved_at } }) => {
  if (status === 'available' && skipped.length > 0) return <Badge tone="warn">Files skipped</Badge>;
  if (status === 'available') return <Badge tone="good">Available</Badge>;
  if (status === 'partial') return <Badge tone="warn">Partial</Badge>;
  if (status === 'uploading' && saved_at) return <Badge tone="busy">Saved so far</Badge>;
  return <Badge tone={status === 'failed' ? 'bad' : 'quiet'}>{humanize(status)}</Badge>;
};

export const Omissions: FC<{ artifact: Artifact }> = ({ artifact: { status, error, skipped, saved_at } }) => (
  <>
    {status === 'uploading' && saved_at && (
      <p>
        Last saved <When at={saved_at} />
      </p>
    )}
    {error && <p>{error}</p>}
    {skipped.slice(0, SKIPPED_NAMED).map(({ path, reason }) => (
      <p>
        Skipped {path}: {reason}
      </p>
    ))}
    {skipped.length > SKIPPED_NAMED && <p>More were skipped. artifact.get lists them.</p>}
  </>
);

export const Artifacts: FC<{ artifacts: Artifact[]; machine: Snapshot }> = ({ artifacts, machine }) => (
  <Card id="files" title="Artifacts" live>
    <Table
      rows={artifacts}
      empty="Nothing has been kept from this machine."
      columns={[
        {
          title: 'File',
          cell: (artifact) => (
            <WithNote
              note={
                <>
                  <code>{artifact.artifact_id}</code> {describeOrigin(artifact, machine)}
                </>
              }
            >
              {artifact.download_url ? (
                <a href={`storage/${artifact.artifact_id}`}>{artifact.title ?? artifact.name}</a>
              ) : (
                (artifact.title ?? artifact.name)
              )}
            </WithNote>
          ),
        },
        {
          title: 'Status',
          kind: 'prose',
          cell: (artifact) => (
            <WithNote note={<Omissions artifact={artifact} />}>
              <ArtifactBadge artifact={artifact} />
            </WithNote>
          ),
        },
        {
          title: 'Size',
          kind: 'number',
          cell: ({ size_bytes, file_count }) => (
            <WithNote note={file_count !== null && pluralize(file_count, 'file')}>{formatBytes(size_bytes)}</WithNote>
          ),
        },
        {
          title: 'Actions',
          kind: 'actions',
          cell: ({ artifact_id, download_url }) =>
            download_url && (
              <a class="button" href={`files/${artifact_id}`} aria-label={`Download ${artifact_id}`}>
                Download
              </a>
            ),
        },
      ]}
    />
  </Card>
);

/** The progress of a machine's last saves, and of the copies that are under way. */
export const Saving: FC<{ saving: NonNullable<Snapshot['saving']> }> = ({ saving: { done_bytes, total_bytes } }) => (
  <p id="saving" class="notice">
    Saving: {formatBytes(done_bytes)} {total_bytes === null ? 'so far' : `of ${formatBytes(total_bytes)}`}
    {total_bytes ? (
      <progress aria-label="Saving" value={done_bytes} max={total_bytes} />
    ) : (
      <progress aria-label="Saving" />
    )}
  </p>
);
