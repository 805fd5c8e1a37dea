import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { packForMachine } from '../../activities/save/restore-tar';
import { newId } from '../../contract/ids';
import { MiB } from '../../contract/limits';
import type { ProjectContext } from '../../operations/context';
import { viewArtifact } from '../../operations/files/artifacts';
import { viewWorkspace } from '../../operations/files/workspace';
import { ARTIFACT } from '../../store/records/files';
import { newFile, newProject, reload, rent, sqliteSites, terminate, useWorld } from '../store/harness';

describe('a view of a stored file', () => {
  const world = useWorld(sqliteSites());

  async function startProject() {
    const { store } = world;
    const project = await store.projects.get(await newProject(store));
    const context = { store, project } as ProjectContext;
    async function keep(bytes: Buffer, more = {}) {
      const file = await newFile(store, { id: newId('art'), kind: ARTIFACT, project_id: project.id, ...more });
      await store.files.receive(file, Readable.from([bytes]), 9 * MiB);
      return reload(store, file);
    }
    const view = async (id: string, path: string, range = {}) => (await viewArtifact(context, id, path, range)).view;
    return { context, keep, view };
  }

  const archiveOf = (key: string, bytes: Buffer) =>
    gzipSync(packForMachine([{ type: 'file', key, bytes, mode: 0o644, modifiedMs: 0 }]));

  test('shows a file that a caller uploaded', async () => {
    const { keep, view } = await startProject();
    const { id } = await keep(Buffer.from('loss 0.1\n'), { name: 'notes' });
    expect(await view(id, 'notes')).toMatchObject({ kind: 'text', text: 'loss 0.1\n', truncated: false });
    expect(await view(id, 'notes', { tail: 4 })).toMatchObject({ text: '0.1\n' });
  });

  test('shows the end of a long file in an artifact that is one tar.gz', async () => {
    const { keep, view } = await startProject();
    const log = Buffer.from(`${randomBytes(MiB).toString('hex')}done`);
    const { id } = await keep(archiveOf('log', log), { sandbox_uid: 'sbx_1' });
    expect(await view(id, 'log', { tail: 4 })).toMatchObject({ text: 'done', total_length: log.length });
  });

  test.each(['loss 0', 'loss 0.7\n'])('is refused if the store now has %j in its place', async (damaged) => {
    const { keep, view } = await startProject();
    const { id, blob } = await keep(Buffer.from('loss 0.1\n'), { name: 'notes' });
    await world.store.blobs.put(blob, [Buffer.from(damaged)]);
    await expect(view(id, 'notes')).rejects.toThrow('damaged');
  });

  test('finds what an ended machine retained, however much else was taken off it since', async () => {
    const { context, keep } = await startProject();
    const { store, project } = context;
    await rent(store, project.id, { experiment: 'e' });
    const [{ id: sandbox_uid }] = await store.leases.ofExperiment(project.id, 'e');
    await keep(archiveOf('result', Buffer.from('kept')), { sandbox_uid });
    for (let count = 0; count < 200; count++) await newFile(store, { project_id: project.id, sandbox_uid });
    await terminate(store, sandbox_uid);
    expect((await viewWorkspace(context, { sandbox_uid }, 'result', {})).view).toMatchObject({ text: 'kept' });
  });
});
