import { LIMITS } from '../../contract/limits';
import type { FolderItem, View } from '../../contract/view';
import { formatBytes, timeAgo } from '../output/format';
import { type Column, printTable } from '../output/table';
import { note, printJson } from '../output/terminal';

/** Reads one path, of a machine or of something stored. */
export type Viewer = (range: {
  offset?: number;
  limit?: number;
}) => Promise<Partial<View> & { download_url?: string | null }>;

const COLUMNS: Column<FolderItem>[] = [
  { title: 'SIZE', cell: ({ kind, size_bytes }) => (kind === 'file' ? formatBytes(size_bytes) : kind), right: true },
  { title: 'MODIFIED', cell: ({ modified_at }) => modified_at && timeAgo(modified_at), right: true, narrow: 'drop' },
  { title: 'PATH', cell: ({ path }) => path },
];

/** A file is listed as itself. */
export async function printFolder(view: Viewer, json = false): Promise<void> {
  const entries: FolderItem[] = [];
  for (let hasMore = true; hasMore; ) {
    const page = await view({ offset: entries.length, limit: LIMITS.listLength });
    const size_bytes = page.size_bytes ?? page.total_length ?? null;
    entries.push(
      ...(page.entries ?? [{ path: page.path ?? '', kind: 'file' as const, size_bytes, modified_at: null }]),
    );
    hasMore = !!page.next_page;
  }
  if (json) return printJson({ entries });
  if (entries.length === 0) return note('The folder is empty.');
  printTable(entries, COLUMNS);
}
