import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { closeSave, saveFromMachine } from '../../../activities/save/save';
import { newId } from '../../../contract/ids';
import { Store } from '../../../store';
import { sha256 } from '../../activities/save/saving';
import { shell, useMachines } from '../machines';
import { describeJobs } from './jobs.suite';

describeJobs('uutils');

const { rent, root } = useMachines();

test('long lines arrive as they are in a log, a view and the save of a large file', async () => {
  const box = await rent({ coreutils: 'uutils' });
  const job = await box.job(`(echo first; seq 1500000 | tr '\\n' ' ') >large; head -c 5000 large`);
  const large = readFileSync(box.file('large'));
  expect(job.stdout).toBe(large.toString('latin1', 0, 5000));
  expect(String(await box.machine.call('files', ['bytes', '/workspace', 'large', 0, 5000]))).toBe(job.stdout);

  const store = await Store.open({ dataDir: join(root, 'store'), masterKey: 'master key' });
  try {
    const project_id = (await store.projects.create('saves')).id;
    const { id } = await store.files.create({ id: newId('art'), project_id, kind: 'artifact', name: 'a.tar.gz' });
    const tree = { workdir: '/workspace', folder: '/workspace', paths: ['large'] };
    await saveFromMachine(store, box.machine, { ...tree, artifactId: id, signal: new AbortController().signal });
    const artifact = await closeSave(store, id);
    expect(artifact).toMatchObject({ status: 'available', error: null });
    await writeFile(join(root, 'saved.tgz'), store.saves.download(artifact).bytes);
    expect((await shell(`tar -xzOf '${root}/saved.tgz' large | sha256sum`)).stdout).toContain(sha256(large));
  } finally {
    await store.close();
  }
});
