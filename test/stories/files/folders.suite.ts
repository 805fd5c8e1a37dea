import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { type Packed, packForMachine } from '../../../activities/save/restore-tar';
import { quoteWords } from '../../../machine/shell';
import { END_OF_TAR, tarHeader } from '../../../store/saves/archive';
import { sh } from '../../support/agent';
import { GATE, HOSTILE_NAMES, type useWorld } from '../../support/story';
import { until } from '../../support/until';

/** Makes a folder `set` with all that a restore must give back. */
const MAKE_SET = `mkdir -p set/step-1/in set/hollow; cd set
  for name in ${quoteWords(HOSTILE_NAMES)}; do printf %s "$name" >"./$name"; done
  head -c 9000000 /dev/urandom >step-1/weights; echo run >step-1/in/run; chmod 750 step-1/in/run; : >empty
  ln -s step-1 last; ln -s ../empty step-1/up; find . ! -type l -exec touch -d @1500000000 {} +`;
const SET_FILES = HOSTILE_NAMES.length + 1 + 2 * 3;

const LIST = String.raw`{ find . -mindepth 1 \( -type l -printf '%p -> %l\0' -o -printf '%p %y %m %Ts\0' \)
  find . -type f -exec sha256sum -z {} +; } | LC_ALL=C sort -z`;

const at = { mode: 0o644, modifiedMs: 0 };
const file = (key: string): Packed => ({ type: 'file', key, bytes: Buffer.from('planted'), ...at });
const link = (key: string, target: string): Packed => ({ type: 'link', key, target, ...at });
const onlyHeader = (name: string, size = 0) =>
  Buffer.concat([tarHeader(Buffer.from(name), '0', size, 0o644, 0), END_OF_TAR]);

export function describeFolders({ world, rented }: ReturnType<typeof useWorld>) {
  describe('a folder', () => {
    test.concurrent('goes from one machine to another as an object or an artifact, with its modes, links and times', async () => {
      const { agent, sandbox_uid, run } = await rented();
      const made = await run(`${MAKE_SET}; ${LIST}`, { outputs: 'set' });
      const submitted = await agent.call('storage.submit', { sandbox_uid, path: 'set/', kind: 'model' });
      expect(await agent.awaitEnd(submitted.job)).toMatchObject({ state: 'succeeded' });
      const { object } = await agent.call('storage.find', { name: 'set' });
      expect(object).toMatchObject({ status: 'available', folder: true, file_count: SET_FILES });

      const second = (await agent.rent()).sandbox_uid;
      const sources = { 'data/object': { name: 'set' }, 'new/artifact/': { artifact_id: made.artifact_id } };
      for (const [path, source] of Object.entries(sources)) {
        const { job } = await agent.call('storage.fetch', { sandbox_uid: second, path, ...source });
        expect(await agent.awaitEnd(job)).toMatchObject({ state: 'succeeded' });
        expect((await agent.run(second, LIST, { cwd: path })).stdout_tail).toBe(made.stdout_tail);
      }
      const refused = (input) => agent.refused('storage.fetch', { sandbox_uid, name: 'set', path: 'x', ...input });
      expect((await refused({ path: 'set/empty' })).message).toContain('is a file');
      expect((await refused({ path: '../x' })).message).toContain('outside');
      expect((await refused({ artifact_id: made.artifact_id })).message).toContain('not both');
    });

    test.concurrent("goes from the caller's side by one line, which leaves out only .git and .env*", async () => {
      const { agent, sandbox_uid, run } = await rented();
      const here = { cwd: agent.dir };
      const { stdout: expected } = await sh(`${MAKE_SET}; echo '*' >.gitignore; ln empty hard; ${LIST}`, here);
      await sh(
        'cd set; mkdir .git; echo key | tee .git/config .env .env.local; ln -s /etc/passwd out; mkfifo pipe',
        here,
      );
      const submit = (path: string) => agent.call('storage.submit', { path, kind: 'dataset', folder: true });
      const submitted = await submit('set');
      expect(submitted.hint).toContain('.git and .env*');
      expect(await sh(submitted.run, here)).toMatchObject({ code: 0 });
      const { object } = await agent.follow(submitted);
      expect(object).toMatchObject({ file_count: SET_FILES + 2, skipped: [{ path: 'out' }, { path: 'pipe' }] });
      await agent.awaitEnd((await agent.call('storage.fetch', { sandbox_uid, name: 'set', path: 'in' })).job);
      expect((await run(LIST, { cwd: 'in' })).stdout_tail).toBe(expected);

      expect(await sh((await agent.call('storage.fetch', { name: 'set', path: '-b ack' })).run, here)).toMatchObject({
        code: 0,
      });
      expect(
        (await sh("diff -r set './-b ack'", here)).stdout
          .match(/(?<=^Only in set: ).*/gm)
          .sort()
          .join(' '),
      ).toBe('.env .env.local .git out pipe');

      const missing = await submit('absent');
      expect((await sh(missing.run, here)).code).toBe(22);
      expect((await agent.follow(missing)).object.status).toBe('failed');
    });

    test.concurrent('whose tar leads outside, breaks off or expands past the limits is refused', async () => {
      const agent = await (await world()).agent();
      const { upload_url, object } = await agent.call('storage.submit', { path: 'a', kind: 'other', folder: true });
      const send = async (body: Buffer) => {
        const response = await fetch(upload_url, { method: 'PUT', body: new Uint8Array(body) });
        return [response.status, await response.text()];
      };
      for (const [archive, status, reason] of [
        [packForMachine([file('../planted')]), 400, 'leads out'],
        [onlyHeader(join(agent.dir, 'planted')), 400, 'leads out'],
        [packForMachine([link('away', agent.dir), file('away/planted')]), 400, 'below a link'],
        [packForMachine([file('a')]).subarray(0, 600), 400, 'ends too soon'],
        [Buffer.alloc(2000, 'text'), 400, 'not a tar'],
        [gzipSync(onlyHeader('bomb', 501 * 2 ** 30)), 413, '500 GiB'],
      ] as const) {
        expect(await send(archive)).toEqual([status, expect.stringContaining(reason)]);
      }
      expect(existsSync(join(agent.dir, 'planted'))).toBe(false);

      const links = [link('up', '../x'), link('self', '.'), link('loop', 'loop'), link('d/out', '../self/../a')];
      expect(await send(gzipSync(packForMachine([file('a'), ...links])))).toEqual([200, expect.any(String)]);
      const stored = (await agent.call('storage.find', { object_id: object.id })).object;
      expect([stored.file_count, stored.skipped.map(({ path }) => path)]).toEqual([1, ['d/out', 'loop', 'self', 'up']]);
    });

    test.concurrent('that a job saved can be fetched meanwhile, and then pinned, renewed and deleted', async () => {
      const { agent, start, go } = await rented();
      const job = await start(`mkdir out; echo a >out/a; echo ready; ${GATE}`, {
        outputs: 'out',
        save_every_seconds: 5,
      });
      const artifact_id = await until(
        async () => (await agent.call('sandbox.job', { job_id: job.id })).artifact_id ?? false,
      );
      const early = await agent.call('storage.fetch', { artifact_id, path: 'early' });
      expect([early.hint, (await sh(early.run, { cwd: agent.dir })).code]).toEqual([
        expect.stringContaining('last save'),
        0,
      ]);
      expect(readdirSync(join(agent.dir, 'early'))).toEqual(['a']);
      expect(readFileSync(join(agent.dir, 'early/a'), 'utf8')).toBe('a\n');
      expect((await agent.refused('storage.object', { artifact_id, action: 'delete' })).message).toContain(
        'still being',
      );
      go();
      await agent.awaitEnd(job);

      const act = async (action: string) => {
        await agent.call('storage.object', { artifact_id, action });
        return agent.call('artifact.get', { artifact_id });
      };
      expect([await act('pin'), await act('renew')]).toMatchObject([{ pinned: true }, { expires_at: null }]);
      expect(await act('unpin')).toMatchObject({ pinned: false, expires_at: expect.any(String) });
      expect(await act('delete')).toMatchObject({ status: 'deleted', download_url: null });
    });
  });
}
