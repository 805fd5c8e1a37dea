import type { FC } from 'hono/jsx';
import type { Artifact } from '../../../contract/files';
import type { ProjectContext } from '../../../operations/context';
import { getArtifact, listFirstFiles } from '../../../operations/files/artifacts';
import type { Links } from '../../http/links';
import { toArtifactReply } from '../../views/files';
import { formatBytes } from '../format';
import { Card, Empty, Table } from '../parts';
import { ArtifactBadge, Omissions } from './artifacts';

const FILES_SHOWN = 100;

interface Listing {
  artifact: Artifact;
  /** Null if they cannot be read now. */
  files: { path: string; size: number }[] | null;
}

/** The first files of the artifact's newest save. */
export async function listArtifactFiles(context: ProjectContext, links: Links, artifactId: string): Promise<Listing> {
  const row = await getArtifact(context, artifactId);
  return { artifact: toArtifactReply(links, row), files: await listFirstFiles(context, row, FILES_SHOWN) };
}

export const ArtifactFiles: FC<{ listing?: Listing }> = ({ listing }) => {
  if (!listing) {
    return (
      <Card id="files" title="Files" live>
        <Empty>Nothing has been saved.</Empty>
      </Card>
    );
  }
  const { artifact, files } = listing;
  const { artifact_id, download_url, file_count } = artifact;
  const aside = (
    <div class="buttons">
      <ArtifactBadge artifact={artifact} />
      {download_url && (
        <a class="button" href={`files/${artifact_id}`}>
          Download all
        </a>
      )}
    </div>
  );
  return (
    <Card id="files" title="Files" note={<code>{artifact_id}</code>} aside={aside} live>
      <div class="note omissions">
        <Omissions artifact={artifact} />
      </div>
      <Table
        rows={files ?? []}
        empty={files ? 'It holds no file.' : 'Its files cannot be read now.'}
        columns={[
          {
            title: 'File',
            cell: ({ path }) => <a href={`files/${artifact_id}?${new URLSearchParams({ path })}`}>{path}</a>,
          },
          { title: 'Size', kind: 'number', cell: ({ size }) => formatBytes(size) },
        ]}
      />
      {(file_count ?? 0) > FILES_SHOWN && <Empty>These are the first of {file_count}.</Empty>}
    </Card>
  );
};
