import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { saveSmallFiles } from '../../../activities/save/small-files';
import { Transfer } from '../../../activities/save/transfer';
import { newId } from '../../../contract/ids';
import { DAY_MS } from '../../../contract/limits';
import { DEFAULT_TIMINGS } from '../../../contract/settings';
import { parseFacts } from '../../../machine/files/facts';
import { isDownloadable } from '../../../store/records/files';
import { Saves } from '../../../store/saves';
import { commitDraft, loadStored } from '../../../store/saves/commit';
import { Draft } from '../../../store/saves/draft';
import type { World } from '../harness';

/** A tree gives each file one of a few texts, so that saves keep meeting content that is stored, or was. */
const tree = fc.dictionary(fc.constantFrom('a', 'b', 'c'), fc.constantFrom('one', 'two', 'three'), { minKeys: 1 });
const artifact = fc.nat(2);
const action = fc.oneof(
  { weight: 4, arbitrary: fc.record({ kind: fc.constantFrom('save', 'save', 'killed save'), artifact, tree }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constantFrom('delete', 'close'), artifact }) },
  { weight: 3, arbitrary: fc.record({ kind: fc.constant('collect') }) },
);

/** Stands in for a machine that holds `files`. A file's stamp spells its text, which tells what a reader must get. */
function machineWith(files: Record<string, string>) {
  const factsFor = (key: string) => ({
    ...parseFacts(`rf 644 ${files[key].length} 1.5 1.5 1:1 ./${key}`),
    stamp: files[key],
  });
  async function readSmall(keys: string[]) {
    const facts = new Map(keys.map((key) => [key, factsFor(key)]));
    const contents = new Map(keys.map((key) => [key, Buffer.from(files[key])]));
    return { before: facts, after: facts, contents, readAtMs: Date.now() };
  }
  return { listing: Object.keys(files).map(factsFor), session: { readSmall } };
}

/** `target`, whose named methods each wait for `turn` first. */
function takingTurns(target, methods: string[], turn: () => Promise<unknown>) {
  const wrapped = Object.create(target);
  for (const name of methods) {
    wrapped[name] = async function (...args) {
      await turn();
      return target[name].apply(this, args);
    };
  }
  return wrapped;
}

async function save(writer, files: Record<string, string>, { isKilled = false } = {}) {
  const { listing, session } = machineWith(files);
  const draft = new Draft();
  try {
    for (const facts of listing) draft.addListed({ ...facts, kind: 'file' });
    await loadStored(writer, draft);
    await saveSmallFiles(new Transfer(session, writer, draft, new AbortController().signal));
    if (!isKilled) await commitDraft(writer, draft, { ending: 'whole', savedAt: Date.now() });
  } finally {
    draft.close();
  }
}

export function garbageSuite(world: World) {
  const newArtifact = async (project_id: string) =>
    (await world.store.files.create({ id: newId('art'), project_id, kind: 'artifact', name: 'a.tar.gz' })).id;

  async function readAll(row) {
    const texts = {};
    for await (const entry of world.store.saves.entries(row)) {
      if (entry.kind !== 'file') continue;
      texts[entry.path] = String(await buffer(world.store.saves.readFile(row, entry)));
      expect(texts[entry.path]).toBe(entry.stamp);
    }
    return texts;
  }

  test('however saves, closes, deletions and collections interleave, all that is referred to can be read', async () => {
    const { store } = world;
    const actors = fc.array(fc.array(action, { minLength: 3, maxLength: 5 }), { minLength: 3, maxLength: 3 });
    const property = fc.asyncProperty(fc.scheduler(), actors, async (scheduler, scripts) => {
      const project = await store.projects.create('saves');
      const ids = [await newArtifact(project.id), await newArtifact(project.id), await newArtifact(project.id)];
      const turn = () => scheduler.schedule(Promise.resolve());
      const saves = new Saves(store.db, takingTurns(store.blobs, ['put', 'get', 'removeFolder'], turn));
      // With no grace at all, only the marks keep a pack.
      const collect = () => saves.expire(Date.now() + DAY_MS, 1000);

      async function act({ kind, artifact, tree }) {
        const id = ids[artifact];
        if (kind === 'collect') return collect();
        if (kind === 'close') return saves.close(id);
        if (kind === 'delete') {
          ids[artifact] = await newArtifact(project.id);
          return store.files.remove(id);
        }
        let writer;
        try {
          writer = takingTurns(await saves.begin(id), ['reuse', 'writePack', 'record', 'commit', 'unmarkAllBut'], turn);
          await save(writer, tree, { isKilled: kind === 'killed save' });
        } catch (error) {
          // Only a save that was overtaken may find that its manifest is gone.
          if (error.name === 'ContentDamaged') await expect(writer.update({ title: null })).rejects.toThrow('newer');
          else expect(error.name).toBe('SaveSuperseded');
        }
      }

      const running = scripts.map(async (script) => {
        for (const step of script) await turn().then(() => act(step));
      });
      await scheduler.waitFor(Promise.all(running));
      await scheduler.waitFor(collect());
      for (const id of ids) {
        const row = await store.saves.close(id);
        expect(row.error ?? '').not.toContain('damaged');
        if (isDownloadable(row)) expect(Object.keys(await readAll(row))).toHaveLength(row.file_count);
        await store.files.remove(id);
      }

      await scheduler.waitFor(collect());
      expect(await world.keys(`saves/${project.id}`)).toEqual([]);
      for (const table of ['packs', 'contents'] as const)
        expect(await store.db.selectFrom(table).selectAll().where('project_id', '=', project.id).execute()).toEqual([]);
    });
    await fc.assert(property, { seed: 14, numRuns: 15, endOnFailure: true });
  });

  test('content that a save is about to reuse outlives its last owner, or else is stored again', async () => {
    const { store } = world;
    for (const racedCall of ['reuse', 'record']) {
      const project = await store.projects.create('saves');
      const [owner, reuser] = [await newArtifact(project.id), await newArtifact(project.id)];
      await save(await store.saves.begin(owner), { a: 'one' });
      const race = async () => {
        await store.files.remove(owner);
        await world.other.saves.expire(Date.now() + DAY_MS, 1000);
      };
      await save(takingTurns(await store.saves.begin(reuser), [racedCall], race), { b: 'one' });
      await store.saves.expire(Date.now() + DAY_MS, 1000);
      expect(await readAll(await store.saves.close(reuser))).toEqual({ b: 'one' });
    }
  });

  test('a replaced save can still be read for a while, and an expired artifact is freed', async () => {
    const { store } = world;
    const project = await store.projects.create('saves');
    const id = await newArtifact(project.id);
    await save(await store.saves.begin(id), { a: 'one' });
    const replaced = await store.files.find(id);
    await save(await store.saves.begin(id), { a: 'two' });
    await store.saves.expire(Date.now(), 1000);
    expect(await readAll(replaced)).toEqual({ a: 'one' });
    await store.saves.expire(Date.now() + DEFAULT_TIMINGS.readersGraceMs, 1000);
    await expect(readAll(replaced)).rejects.toThrow('damaged');

    const closed = await store.saves.close(id, { cutShortBy: 'It was lost.', keepMs: 1000 });
    expect([closed.status, await readAll(closed)]).toEqual(['partial', { a: 'two' }]);
    await store.files.expire(closed.expires_at + 1, 1000);
    await store.saves.expire(Date.now(), 1000);
    expect([(await store.files.find(id)).status, await world.keys(`saves/${project.id}`)]).toEqual(['expired', []]);
  });
}
