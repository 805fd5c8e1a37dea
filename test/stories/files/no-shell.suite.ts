import { existsSync } from 'node:fs';
import { quoteWords } from '../../../machine/shell';
import { GATE, HOSTILE_NAMES, sha256, type useWorld } from '../../support/story';
import { download } from '../results/artifacts';

const PNG = String.raw`printf '\211PNG\r\n\032\n'`;
const paths = (items) => items.map(({ path }) => path);

export function describeNoShell({ rented }: ReturnType<typeof useWorld>) {
  describe('with no shell', () => {
    test.concurrent('files of any name are written, listed and read, and nothing outside the workspace is', async () => {
      const { agent, sandbox_uid, run, file } = await rented({ public_key: null });
      const read = (path, more = {}) => agent.call('sandbox.read', { sandbox_uid, path, ...more });
      const files = Object.fromEntries(HOSTILE_NAMES.map((name) => [`odd/${name}`, name]));
      expect((await agent.call('sandbox.write', { sandbox_uid, files })).paths).toEqual(Object.keys(files));
      for (const [path, text] of Object.entries(files)) expect(await read(path)).toMatchObject({ kind: 'text', text });
      const first = await read('/workspace/odd/', { limit: 4 });
      const second = await read('odd', { limit: 4, page: first.next_page });
      expect([paths([...first.entries, ...second.entries]), second.next_page]).toEqual([
        Object.keys(files).sort(),
        null,
      ]);

      await run(`mkfifo pipe; truncate -s 100G huge; ln -s /etc away; ln -s /dev/zero zero; : >empty
        ${PNG} >plot; { ${PNG}; head -c 3M /dev/zero; } >large.png; yes 模型 | head -n 20000 >long`);
      expect((await read(undefined)).entries.map(({ path, kind }) => `${path} ${kind}`)).toEqual(
        expect.arrayContaining(['away link', 'huge file', 'odd folder', 'pipe special']),
      );
      expect(await read('huge')).toMatchObject({
        kind: 'binary',
        size_bytes: 100 * 2 ** 30,
        hint: expect.stringContaining('storage.submit'),
      });
      expect(await read('plot')).toMatchObject({ kind: 'image', media_type: 'image/png', base64: 'iVBORw0KGgo=' });
      expect(await read('large.png')).toMatchObject({ kind: 'binary' });
      expect(await read('empty')).toMatchObject({ kind: 'text', text: '', truncated: false });
      expect(await read('long')).toMatchObject({ start: 0, end: 4095, total_length: 140_000, truncated: true });
      expect(await read('long', { tail: 5 })).toMatchObject({ text: '型\n', end: 140_000 });
      expect(await read('long', { offset: 70_000, limit: 8 })).toMatchObject({ text: '模型\n', end: 70_007 });

      for (const path of ['../etc/passwd', '/etc/passwd', 'away/passwd', 'zero', 'pipe']) {
        expect(await agent.refused('sandbox.read', { sandbox_uid, path })).toMatchObject({ code: 'invalid_input' });
        const write = { sandbox_uid, files: { first: 'a', [path]: 'b' } };
        expect(await agent.refused('sandbox.write', write)).toMatchObject({ code: 'invalid_input' });
      }
      expect(existsSync(file('first'))).toBe(false);
      expect(await agent.refused('sandbox.read', { sandbox_uid, path: 'absent' })).toMatchObject({ code: 'not_found' });
      const tooMuch = { sandbox_uid, files: { a: 'x'.repeat(2 ** 20), b: 'x' } };
      expect(await agent.refused('sandbox.write', tooMuch)).toMatchObject({ code: 'too_large' });
      await run('rm huge');
    });

    test.concurrent('artifacts are listed and looked into, also by way of the machine that has ended', async () => {
      const { agent, sandbox_uid, run } = await rented({ experiment_id: 'e', retain: ['**/*.csv', 'a?'] });
      await agent.operator.call('secret.set', { name: 'TOKEN', value: 'hunter2-hunter2' });
      const { artifact_id, job_id } = await run(
        `mkdir -p out/many deep/er; cd out; echo "key=$TOKEN." >config; ${PNG} >plot.png; touch many/{10..40}
        for name in ${quoteWords(HOSTILE_NAMES)}; do printf %s "$name" >"./$name"; done
        cd ..; echo 1 | tee deep/er/loss.csv data/big.csv notes 'a?' ab`,
        { outputs: 'out', secrets: ['TOKEN'] },
      );
      const get = (path, more = {}) => agent.call('artifact.get', { artifact_id, path, ...more });
      const read = (path, more = {}) => agent.call('sandbox.read', { sandbox_uid, path, ...more });
      expect((await read('out/config', { offset: 6, limit: 3 })).text).toBe('***');
      expect((await get('./config')).text).toBe('key=***************.\n');
      const whole = await get(undefined);
      expect([whole.file_count, whole.files.length, whole.source]).toEqual([40, 20, 'outputs']);
      expect(await get('plot.png')).toMatchObject({ kind: 'image', size_bytes: 8 });
      expect(paths((await get('many/', { limit: 2, page: '29' })).entries)).toEqual(['many/39', 'many/40']);
      for (const name of HOSTILE_NAMES) {
        const one = await get(name);
        expect([one.text, one.sha256, await (await fetch(one.download_url)).text()]).toEqual([
          name,
          sha256(name),
          name,
        ]);
      }
      const { download_url } = await get('a b');
      for (const altered of ['', `?file=${Buffer.from('config').toString('base64url')}`])
        expect((await fetch(download_url.replace(/\?.*/, altered))).status).toBe(403);
      expect(await agent.refused('artifact.get', { artifact_id, path: '../x' })).toMatchObject({ status: 400 });
      expect(await agent.refused('artifact.get', { artifact_id, path: 'absent' })).toMatchObject({ status: 404 });

      const pulled = await agent.pull({ sandbox_uid, paths: ['**/*.csv', 'out/many/1?', 'a?', 'none/*'] });
      expect([pulled.paths.length, pulled.missing]).toEqual([12, ['none/*']]);
      expect(['deep/er/loss.csv', 'a?', 'ab'].map((path) => existsSync(`${pulled.folder}/${path}`))).toEqual([
        true,
        true,
        false,
      ]);

      await agent.call('sandbox.release', { sandbox_uid });
      await agent.call('sandbox.release', { sandbox_uid, confirm_retained: true, rescue: true });
      const ended = await agent.waitFor(sandbox_uid, 'terminated');
      expect((await download(agent, ended.retained_artifact_id)).names).toEqual(['a?', 'deep/er/loss.csv']);
      expect(paths((await read(undefined)).entries)).toEqual(['a?', 'ab', 'deep', 'notes', 'out']);
      expect(await read('notes')).toMatchObject({ text: '1\n', artifact_id: ended.rescued_artifact_id });
      expect(await read('deep/er/loss.csv')).toMatchObject({ text: '1\n' });
      expect(await read('/workspace/out/plot.png')).toMatchObject({ kind: 'image' });
      expect(await agent.refused('sandbox.read', { sandbox_uid, path: 'data/big.csv' })).toMatchObject({ status: 404 });

      await agent.call('artifact.upload', { path: 'figure.png' });
      const newest = await agent.call('artifact.list', { limit: 2 });
      const older = await agent.call('artifact.list', { page: newest.next_page });
      const sources = [...newest.artifacts, ...older.artifacts].map(({ source }) => source);
      expect([sources[0], sources.sort()]).toEqual(['upload', ['outputs', 'rescue', 'retain', 'upload']]);
      expect((await agent.call('artifact.list', { experiment_id: 'e' })).artifacts).toContainEqual(
        expect.objectContaining({ artifact_id, job_id, sandbox_uid }),
      );
      expect((await agent.call('artifact.list', { sandbox_uid })).artifacts).toHaveLength(3);
    });

    test.concurrent('experiments are listed by their last use, and jobs by their state', async () => {
      const { agent, sandbox_uid, run, facts } = await rented({ experiment_id: 'first' });
      expect(facts.hint).toMatch(new RegExp(`results to a folder in /workspace.*ends at ${facts.expires_at}`));
      await agent.call('experiment.transition', { experiment_id: 'second', transition: 'complete' });
      const list = async (input = {}) => (await agent.call('experiment.list', input)).experiments;
      expect(await list()).toMatchObject([
        { experiment_id: 'second', sandbox_uids: [] },
        { sandbox_uids: [sandbox_uid] },
      ]);
      const [failed, long] = [await run('false'), await run('seq 2000')];
      expect(await list({ limit: 1 })).toMatchObject([{ experiment_id: 'first', cost_usd: 0 }]);
      expect([await list({ page: '1' }), await list({ status: 'complete' })]).toMatchObject([
        [{ experiment_id: 'second' }],
        [{ experiment_id: 'second' }],
      ]);
      expect((await agent.refused('experiment.get', { experiment_id: 'third' })).message).toContain('sandbox.request');
      expect((await agent.call('sandbox.runs', { sandbox_uid, state: 'Failed' })).runs).toMatchObject([
        { id: failed.id },
      ]);
      expect(long).toMatchObject({
        stdout_truncated: true,
        stderr_truncated: false,
        hint: expect.stringContaining('4096 of 8893'),
      });
    });

    test.concurrent('a wait on a log gathers the lines that follow the first', async () => {
      const { agent, start, go } = await rented();
      const { job_id } = await start(`echo ready; ${GATE}; for n in 1 2 3; do sleep 1; echo $n; done; sleep 600`);
      const waiting = agent.call('sandbox.job', { job_id, offset: 6, limit: 6, wait_seconds: 30, gather_seconds: 25 });
      go();
      expect((await waiting).output.text).toBe('1\n2\n3\n');
    });
  });
}
