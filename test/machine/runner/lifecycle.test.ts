import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { bootstrap } from '../../../machine/runner/bootstrap';
import { keys, until, useMachines } from '../machines';

const { rent, boot } = useMachines();

test('a machine is set up, runs and follows jobs, takes a certificate login, and closes', async () => {
  const box = await rent();
  expect(box).toMatchObject({ workdir: '/workspace', gpus: null });
  expect(box.access.hostKey).not.toBe(keys.bootHost(box.uid).publicKey);
  expect(await box.job('pwd; echo oops >&2')).toMatchObject({
    cause: 'exit',
    code: 0,
    leftovers: false,
    stdout: '/workspace\n',
    stderr: 'oops\n',
  });
  expect(await box.runner.status('never')).toMatchObject({ phase: 'absent', end: null });

  const events = [];
  const stop = new AbortController();
  const watching = (async () => {
    for await (const event of box.runner.watch(stop.signal)) events.push(event);
  })().catch((error) => error);
  await until(() => events.includes('ready'));

  const cancelled = await box.started('echo ready; sleep 600');
  await until(() => events.some((event) => event.label === cancelled && event.stdout.end === 6));
  expect((await box.runner.stop(cancelled)).end).toMatchObject({ cause: 'cancel', code: 143 });
  await until(() => events.some((event) => event.label === cancelled && event.end?.cause === 'cancel'));
  await box.runner.forget(cancelled);

  expect(await box.ssh('pwd; echo $RP_DATASET_DIR; merv_run train -- sleep 600')).toEqual({
    code: 0,
    stdout: '/workspace\n/workspace/data\nmerv_run: started train\n',
    stderr: '',
  });
  await until(() => events.some((event) => event.label === 'train' && event.kind === 'merv_run'));
  expect(await box.runner.command('train')).toBe('sleep 600');

  const closed = await box.runner.close();
  expect(closed.find(({ label }) => label === 'train').end.cause).toBe('lease_ended');
  expect(closed.map(({ label }) => label)).not.toContain(cancelled);
  expect((await box.job('touch late')).cause).toBe('lease_ended');
  expect((await box.ssh('test -e late')).code).toBe(1);

  stop.abort();
  expect((await watching).name).toBe('Unreachable');
});

test('a machine that takes logins but cannot install rsync is not ready until it has it', async () => {
  const before = `mkdir -p /workspace/bin; echo PATH=/workspace/bin >~/.bashrc
    for folder in $(echo "$PATH" | tr : ' '); do ln -s "$folder"/* /workspace/bin 2>/dev/null || true; done
    rm -f /workspace/bin/apt-get /workspace/bin/sudo; mv /workspace/bin/rsync /workspace`;
  const booted = await boot({ before });
  const setUp = () => bootstrap(keys, { ...booted, pinned: undefined, save: async () => {} });
  await expect(setUp()).rejects.toThrow(/Setting the machine up failed: .*apt-get/s);

  const workspace = join(booted.dir, 'disk/workspace');
  renameSync(join(workspace, 'rsync'), join(workspace, 'bin/rsync'));
  expect(await setUp()).toMatchObject({ workdir: '/workspace' });
});
