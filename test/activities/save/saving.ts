import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { closeSave, saveFromMachine } from '../../../activities/save/save';
import { newId } from '../../../contract/ids';
import { quote } from '../../../machine/shell';
import { Store } from '../../../store';
import { type Rented, shell, useMachines } from '../../machine/machines';

export const sha256 = (bytes: Buffer | string) => createHash('sha256').update(bytes).digest('hex');

/** Wraps tar and dd on the machine, so that a test can act around a read with scripts that lie beside its folder. */
const HOOKS = `mkdir ~/hooks; echo 'PATH=~/hooks:$PATH' >~/.bashrc
cat >~/hooks/tar <<'END'
#!/bin/sh
program=$(basename "$0")
[ ! -e "$PWD.before-$program" ] || . "$PWD.before-$program"
PATH=/usr/bin:/bin "$program" "$@"
status=$?
[ ! -e "$PWD.after-$program" ] || . "$PWD.after-$program"
exit $status
END
chmod +x ~/hooks/tar; cp ~/hooks/tar ~/hooks/dd`;

/** The hash of each file below a folder, by its path with one character for each byte. */
export function hashFiles(folder: string, prefix = ''): Record<string, string> {
  const hashes = {};
  const at = (path: string) => Buffer.concat([Buffer.from(`${folder}/`), Buffer.from(path, 'latin1')]);
  for (const name of readdirSync(at(prefix), 'latin1')) {
    const path = prefix + name;
    if (statSync(at(path)).isDirectory()) Object.assign(hashes, hashFiles(folder, `${path}/`));
    else hashes[path] = sha256(readFileSync(at(path)));
  }
  return hashes;
}

/** One machine and one store for a test file. Each test gets a project, a folder and an artifact of its own. */
export function useSaving() {
  const { rent, root } = useMachines();
  const dataDir = join(root, 'store');
  let box: Rented;
  let store: Store;
  beforeAll(async () => {
    [box, store] = await Promise.all([rent({ before: HOOKS }), Store.open({ dataDir, masterKey: 'master key' })]);
  });
  afterAll(() => store.close());

  return async function newSaving({ script = '', projectId = '' } = {}) {
    const project_id = projectId || (await store.projects.create('saves')).id;
    const { id } = await store.files.create({ id: newId('art'), project_id, kind: 'artifact', name: 'a.tar.gz' });
    const folder = `/workspace/${id}`;
    const local = box.file(id);

    async function run(command: string) {
      expect(await box.job(`set -e; mkdir -p ${folder}; cd ${folder}\n${command}`)).toMatchObject({ code: 0 });
    }

    function write(path: string, bytes: Buffer | string) {
      mkdirSync(dirname(join(local, path)), { recursive: true });
      writeFileSync(join(local, path), bytes);
    }

    const signal = new AbortController().signal;
    const request = { artifactId: id, workdir: '/workspace', folder, paths: ['.'], signal };
    const row = () => store.files.find(id);

    /** Downloads the artifact as it stands, and unpacks it with the system's tar. */
    async function download() {
      const artifact = await row();
      const { bytes, size } = store.saves.download(artifact);
      const archive = await buffer(bytes);
      expect(archive.length).toBe(size);
      if (artifact.status !== 'uploading')
        expect(artifact).toMatchObject({ sha256: sha256(archive), size_bytes: size });
      const unpacked = mkdtempSync(join(root, 'unpacked-'));
      writeFileSync(`${unpacked}.tgz`, archive);
      const outcome = await shell(`tar -xpzf ${quote(`${unpacked}.tgz`)} -C ${quote(unpacked)}`);
      expect(outcome).toEqual({ code: 0, stdout: '', stderr: '' });
      return { unpacked, files: hashFiles(unpacked) };
    }

    async function omissions(kind: string) {
      const reasons = {};
      for await (const line of store.saves.omissions(await row()))
        if (line.kind === kind) reasons[line.path] = line.reason;
      return reasons;
    }

    /** The artifact holds exactly these files, byte for byte, and names exactly those as lacking. */
    async function expectHolds(files: Record<string, Buffer | string>, lacking: string[] = []) {
      const hashes = Object.entries(files).map(([path, bytes]) => [path, sha256(bytes)]);
      expect((await download()).files).toEqual(Object.fromEntries(hashes));
      expect(Object.keys(await omissions('lacking'))).toEqual(lacking);
    }

    /** The artifact is whole, and holds what the machine does now. */
    async function expectMirror() {
      expect((await download()).files).toEqual(hashFiles(local));
      expect(await omissions('lacking')).toEqual({});
    }

    await run(script);
    return {
      ...{ id, project_id, folder, local, box, store, run, write, row, download, omissions, expectHolds, expectMirror },
      packsFolder: join(dataDir, 'blobs/saves', project_id),
      read: (path: string) => readFileSync(join(local, path)),
      beforeRunOf: (program: 'tar' | 'dd', hook: string) => writeFileSync(`${local}.before-${program}`, hook),
      afterRunOf: (program: 'tar' | 'dd', hook: string) => writeFileSync(`${local}.after-${program}`, hook),
      save: (more = {}, through = store) => saveFromMachine(through, box.machine, { ...request, ...more }),
      close: (options = {}) => closeSave(store, id, options),
    };
  };
}
