import type { Db } from '../db/tables';
import type { Part } from './manifest';
import { inBatches } from './marks';

/** Where a project has stored each of those hashes. The packs may be on their way out until a save marks them. */
export async function findContents(db: Db, projectId: string, hashes: string[]): Promise<[string, Part[]][]> {
  const known: [string, Part[]][] = [];
  for (const batch of inBatches(hashes)) {
    const query = db.selectFrom('contents').select(['sha256', 'parts']).where('project_id', '=', projectId);
    for (const row of await query.where('sha256', 'in', batch).execute())
      known.push([row.sha256, JSON.parse(row.parts)]);
  }
  return known;
}

/** Those of the hashes whose every pack is needed by something, and so is not about to be collected. */
export async function listKeptHashes(db: Db, projectId: string, hashes: string[]): Promise<string[]> {
  const known = await findContents(db, projectId, hashes);
  const marked = new Set<string>();
  for (const batch of inBatches([...new Set(known.flatMap(([, parts]) => parts.map(({ pack }) => pack)))])) {
    const marks = await db
      .selectFrom('pack_marks')
      .select('pack_id')
      .distinct()
      .where('pack_id', 'in', batch)
      .execute();
    for (const { pack_id } of marks) marked.add(pack_id);
  }
  return known.filter(([, parts]) => parts.every(({ pack }) => marked.has(pack))).map(([sha256]) => sha256);
}
