import { createHash } from 'node:crypto';
import type { Skipped } from '../../contract/files';
import { downloadBytes, tarBytes } from './archive';
import type { Draft, SaveEnding } from './draft';
import { type Content, isEntry, keyFromName, type ManifestLine, type Part, partsUsedBy } from './manifest';
import { readManifest } from './reading';
import type { SaveWriter } from './writer';

/** A row and a reply name this many omissions, in at most so many characters. The manifest names them all. */
const OMISSIONS_SHOWN = 1000;
const OMISSIONS_SHOWN_LENGTH = 200_000;
const OMISSIONS_IN_A_SENTENCE = 10;
const MANIFEST_PART_LENGTH = 1_000_000;

export interface CommitOptions {
  ending: SaveEnding;
  /** Why the save is not whole, beyond the files that it names. */
  problem?: string;
  listingHash?: string;
  savedAt: number;
}

/** The first omissions of a kind, and how many there are. */
class Omissions {
  readonly first: Skipped[] = [];
  count = 0;
  private length = 0;

  add({ path, reason }: Skipped): void {
    this.count++;
    this.length += path.length;
    if (this.count <= OMISSIONS_SHOWN && this.length <= OMISSIONS_SHOWN_LENGTH) this.first.push({ path, reason });
  }

  shown(): Skipped[] {
    const more = this.count - this.first.length;
    return more === 0 ? this.first : [...this.first, { path: '...', reason: `And ${more} more.` }];
  }
}

class Totals {
  readonly packs = new Set<string>();
  readonly skipped = new Omissions();
  readonly lacking = new Omissions();
  files = 0;
  fileBytes = 0;
  tarBytes = 0;

  add(line: ManifestLine): void {
    for (const part of partsUsedBy(line)) this.packs.add(part.pack);
    if (isEntry(line)) this.tarBytes += tarBytes(line);
    else this[line.kind].add(line);
    if (line.kind === 'file') {
      this.files++;
      this.fileBytes += line.size;
    }
  }
}

/** Fills the draft with what is stored: the last manifest, and then the journal. */
export async function loadStored(writer: SaveWriter, draft: Draft, { withOmissions = false } = {}): Promise<void> {
  const { pointer } = writer;
  for await (const line of pointer ? readManifest(writer.packs, pointer.content) : []) {
    if (isEntry(line)) {
      draft.addEarlier(line);
      continue;
    }
    if (line.unfinished) draft.unfinished.set(keyFromName(line), line.unfinished);
    if (withOmissions) draft.omit(keyFromName(line), line.kind, line.reason);
  }
  for await (const step of writer.readJournal()) {
    draft.addStep(step);
    if (!withOmissions) continue;
    if (step.kind === 'range') draft.omit(step.key, 'lacking', NOT_REACHED);
    else if (step.kind === 'wanted') for (const key of step.keys) draft.omit(key, 'lacking', NOT_REACHED);
    else for (const entry of step.entries) draft.keep(entry);
  }
}

export const NOT_REACHED = 'The save ended before all of it was read.';

/** Stores the draft as the artifact's newest manifest. Gives the first of the files that it lacks. */
export async function commitDraft(writer: SaveWriter, draft: Draft, options: CommitOptions): Promise<Skipped[]> {
  const { ending, problem, listingHash, savedAt } = options;
  const totals = new Totals();
  const content = await writeManifest(writer, draft.lines(ending), totals);
  for (const part of content.parts) totals.packs.add(part.pack);

  const shortfall = [problem, describeLacking(totals.lacking)].filter(Boolean).join(' ');
  const pointer = {
    content,
    downloadBytes: downloadBytes(totals.tarBytes),
    shortfall: ending === 'whole' ? null : shortfall,
    listingHash: ending === 'whole' ? (listingHash ?? null) : null,
  };
  const columns = {
    saved_at: savedAt,
    file_count: totals.files,
    saved_bytes: totals.fileBytes,
    skipped: JSON.stringify(totals.skipped.shown()),
    save_unfinished: ending === 'cut_short' ? (1 as const) : (0 as const),
  };
  await writer.commit(pointer, columns, totals.packs);
  return totals.lacking.shown();
}

async function writeManifest(writer: SaveWriter, lines: Iterable<ManifestLine>, totals: Totals): Promise<Content> {
  const hash = createHash('sha256');
  const parts: Part[] = [];
  let size = 0;
  let text = '';
  const flush = async (): Promise<void> => {
    const bytes = Buffer.from(text);
    text = '';
    hash.update(bytes);
    size += bytes.length;
    parts.push(await writer.writePart(bytes));
  };
  for (const line of lines) {
    totals.add(line);
    text += `${JSON.stringify(line)}\n`;
    if (text.length >= MANIFEST_PART_LENGTH) await flush();
  }
  if (text !== '') await flush();
  return { sha256: hash.digest('hex'), size, parts };
}

function describeLacking({ first, count }: Omissions): string {
  if (count === 0) return '';
  const named = first.slice(0, OMISSIONS_IN_A_SENTENCE);
  const byReason = [...new Set(named.map(({ reason }) => reason))].map((reason) => {
    const paths = named.filter((omission) => omission.reason === reason).map(({ path }) => JSON.stringify(path));
    return `${paths.join(', ')}: ${reason}`;
  });
  const more = count > named.length ? ` And ${count - named.length} more.` : '';
  return `${count === 1 ? '1 file is' : `${count} files are`} missing or out of date. ${byReason.join(' ')}${more}`;
}
