import assert from 'node:assert';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { closeSave, saveFromMachine } from '../../activities/save/save';
import { limitHeapGrowth } from '../../cli/service/backend';
import { newId } from '../../contract/ids';
import { GiB } from '../../contract/limits';
import { selectPaths } from '../../machine/files/selection';
import { quote } from '../../machine/shell';
import { pullCommand } from '../../machine/ssh/command-lines';
import { Store } from '../../store';
import { shell, useMachines } from '../machine/machines';
import { sh } from '../support/agent';
import { startPostgres, startS3 } from '../support/backends';
import { inTurns, median, report, shown, timed } from './report';
import type { Service } from './service';

export async function bigLog(service: Service) {
  await service.start();
  const { agent } = service;
  const [{ sandbox_uid }] = await service.rent(1);
  const write = (bytes: number) => agent.run(sandbox_uid, `yes 'step 1000 loss 0.12345 lr 0.0003' | head -c ${bytes}`);
  const small = await write(1000);

  const before = service.memoryMB();
  let peak = before;
  const sampler = setInterval(() => {
    peak = Math.max(peak, service.memoryMB());
  }, 20);
  const big = await write(1e9).finally(() => clearInterval(sampler));
  assert.equal(big.outputs[0].total_length, 1e9);
  report.atMost('more MB of memory while 1 GB is logged', peak - before, 100);

  const tail = ({ job_id }) => agent.call.bind(agent, 'sandbox.job', { job_id, stream: 'stdout', tail: 4096 });
  const times = await inTurns(200, { '1 KB': tail(small), '1 GB': tail(big) });
  report.atMost('the tail of a 1 GB log ÷ that of a 1 KB log', median(times['1 GB']) / median(times['1 KB']), 1.5);
}

export async function bigFile(service: Service) {
  await service.start();
  const { agent } = service;
  const [{ sandbox_uid }] = await service.rent(1);
  await agent.run(sandbox_uid, 'head -c 1G /dev/urandom >model; sync');
  const [rsync, ours] = [[], []];
  for (let round = 0; round < 4; round++) {
    const { command, ssh } = await agent.call('sandbox.pull_outputs', { sandbox_uid, paths: 'model' });
    rsync.push(await timed(async () => assert.equal((await sh(agent.fill(command, ssh, service.dir))).code, 0)));
    // Before the system writes it out, which would slow the next copy.
    rmSync(join(service.dir, 'model'));

    let object_id: string;
    const copy = async () => {
      const { object, job } = await agent.call('storage.submit', { sandbox_uid, path: 'model', kind: 'model' });
      assert.equal((await agent.awaitEnd(job)).state, 'succeeded');
      object_id = object.id;
    };
    ours.push(await timed(copy));
    await agent.call('storage.object', { object_id, action: 'delete' });
  }
  // The first round was a warm-up.
  for (const times of [rsync, ours]) times.shift();
  const rate = (times: number[]) => shown(1_024_000 / median(times));
  report.note(`rsync ${rate(rsync)} MiB/s; storage.submit ${rate(ours)} MiB/s, hashed and synced`);
  report.atLeast("1 GiB into storage ÷ rsync's rate", median(rsync) / median(ours), 0.7);
}

/** `MERV_BENCH_SCALE=0.01` makes the trees smaller, to see that these parts work. Their figures then mean nothing. */
const SCALE = Number(process.env.MERV_BENCH_SCALE ?? 1);
const SMALL_FILE_BYTES = 4096;

/** Commands that fill a folder with random bytes, at so many times the size of the targets. */
const TREES = {
  '1 GiB': (times: number) => `head -c ${Math.round(GiB * SCALE * times)} /dev/urandom >model`,
  '20,000 small files': (times: number) => `for folder in $(seq ${Math.ceil(20 * SCALE * times)}); do
    mkdir $folder; head -c ${1000 * SMALL_FILE_BYTES} /dev/urandom | split -b ${SMALL_FILE_BYTES} -a 3 - $folder/; done`,
};
const LEAST_SHARE_OF_RSYNC = { '1 GiB': 0.8, '20,000 small files': 0.7 };

async function serverSettings(service: Service) {
  const postgres = await startPostgres();
  service.undo.push(() => postgres.stop());
  const s3 = await startS3();
  service.undo.push(() => s3.stop());
  return { databaseUrl: await postgres.newDatabase(), blobUrl: s3.urlOf('bench') };
}

/** A machine and a store, with this process as the worker, so that a save is timed apart from the job around it. */
async function startSaving(service: Service, settings = {}) {
  limitHeapGrowth();
  const box = await useMachines((remove) => service.undo.push(remove)).rent();
  const dataDir = mkdtempSync(join(service.dir, 'store-'));
  const store = await Store.open({ dataDir, masterKey: 'master key', ...settings });
  service.undo.push(() => store.close());
  const folder = '/workspace/tree';

  async function fill(command: string) {
    const { code } = await box.ssh(`set -e; rm -rf ${folder}; mkdir ${folder}; cd ${folder}; ${command}; sync`);
    assert.equal(code, 0);
  }

  /** Each artifact is in a project of its own, which has nothing stored that it could reuse. */
  async function newArtifact() {
    const { id: project_id } = await store.projects.create('bench');
    const { id } = await store.files.create({ id: newId('art'), project_id, kind: 'artifact', name: 'tree.tar.gz' });
    const { signal } = new AbortController();
    const request = { artifactId: id, workdir: box.workdir, folder, paths: ['.'], signal };
    return {
      save: async () => assert((await saveFromMachine(store, box.machine, request)).whole),
      close: async () => assert.equal((await closeSave(store, id)).status, 'available'),
      async remove() {
        await store.files.remove(id);
        while ((await store.saves.expire(Date.now(), 500)) > 0);
      },
    };
  }

  async function newRsync() {
    const destination = mkdtempSync(join(service.dir, 'pulled-'));
    const selection = await selectPaths(box.machine, folder, ['.'], '/workspace/data');
    const command = box.fill(pullCommand(box.access, selection)).replace('<local-destination>', destination);
    return {
      pull: async () => assert.equal((await shell(command)).code, 0),
      remove: () => rmSync(destination, { recursive: true }),
    };
  }

  return { fill, newArtifact, newRsync };
}

async function compareWithRsync(service: Service, settings = {}) {
  const { fill, newArtifact, newRsync } = await startSaving(service, settings);
  for (const [tree, command] of Object.entries(TREES)) {
    await fill(command(1));
    const rounds = [];
    for (let round = 0; round < 4; round++) {
      const rsync = await newRsync();
      const [firstPull, secondPull] = [await timed(rsync.pull), await timed(rsync.pull)];
      // Before the system writes it out, which would slow the save.
      rsync.remove();
      const artifact = await newArtifact();
      const [firstSave, secondSave] = [await timed(artifact.save), await timed(artifact.save)];
      rounds.push({ firstPull, secondPull, firstSave, secondSave, close: await timed(artifact.close) });
      await artifact.remove();
    }
    // The first round was a warm-up.
    const ms = (step: string) => median(rounds.slice(1).map((round) => round[step]));
    const steps = Object.keys(rounds[0]).map((step) => `${step} ${shown(ms(step))}`);
    report.note(`${tree}, in ms: ${steps.join(', ')}`);
    const share = ms('firstPull') / ms('firstSave');
    report.atLeast(`a first save of ${tree} ÷ rsync's rate`, share, LEAST_SHARE_OF_RSYNC[tree]);
    report.atMost(`a second save of ${tree} ÷ rsync's time`, ms('secondSave') / ms('secondPull'), 2);
  }
}

export const saves = (service: Service) => compareWithRsync(service);

export const savesOnServers = async (service: Service) => compareWithRsync(service, await serverSettings(service));

/** The whole of `storage.fetch`, job and all, against an rsync of the same folder onto the same machine. */
export async function folderOntoMachine(service: Service) {
  await service.start();
  const { agent } = service;
  const [{ sandbox_uid }] = await service.rent(1);
  const cwd = mkdtempSync(join(service.dir, 'folder-'));
  assert.equal((await sh(TREES['20,000 small files'](1), { cwd })).code, 0);
  const { run } = await agent.call('storage.submit', { path: '.', name: 'set', kind: 'dataset', folder: true });
  assert.equal((await sh(run, { cwd })).code, 0);

  const [rsync, ours] = [[], []];
  for (let round = 0; round < 4; round++) {
    const { ssh } = await agent.call('sandbox.get', { sandbox_uid, public_key: agent.publicKey });
    writeFileSync(`${cwd}.ssh`, `#!/bin/sh\nshift\nexec ${agent.fill(ssh.command, ssh)} "$@"\n`, { mode: 0o755 });
    const push = `rsync -rlpt -e ${quote(`"${cwd}.ssh"`)} ./ machine:/workspace/data/set`;
    const clear = () => agent.run(sandbox_uid, 'rm -r data/set; sync');
    rsync.push(await timed(async () => assert.equal((await sh(push, { cwd })).code, 0)));
    assert.equal((await clear()).state, 'succeeded');
    const copy = async () => {
      const { job } = await agent.call('storage.fetch', { sandbox_uid, name: 'set', path: 'data/set' });
      assert.equal((await agent.awaitEnd(job)).state, 'succeeded');
    };
    ours.push(await timed(copy));
    await clear();
  }
  // The first round was a warm-up.
  for (const times of [rsync, ours]) times.shift();
  report.note(
    `rsync ${shown(median(rsync))} ms; storage.fetch ${shown(median(ours))} ms, each file hashed on the machine`,
  );
  report.atLeast("20,000 small files onto a machine ÷ rsync's rate", median(rsync) / median(ours), 0.7);
}

async function peakMemoryMB(work: () => Promise<unknown>) {
  let peak = process.memoryUsage.rss();
  const sampler = setInterval(() => {
    peak = Math.max(peak, process.memoryUsage.rss());
  }, 20);
  await work().finally(() => clearInterval(sampler));
  return peak / 1e6;
}

/** It needs 20 GiB of disk: the largest tree is on the machine and in the store. */
export async function savesMemory(service: Service) {
  const backends = { 'SQLite and files': {}, 'PostgreSQL and S3': await serverSettings(service) };
  for (const [backend, settings] of Object.entries(backends)) {
    const { fill, newArtifact } = await startSaving(service, settings);
    for (const [tree, command] of Object.entries(TREES)) {
      const before = process.memoryUsage.rss() / 1e6;
      const peaks = [];
      for (const times of [1, 10]) {
        await fill(command(times));
        const artifact = await newArtifact();
        peaks.push(await peakMemoryMB(() => artifact.save().then(artifact.save).then(artifact.close)));
        await artifact.remove();
      }
      report.note(`${tree} on ${backend}: ${shown(before)} MB before, then at most ${peaks.map(shown).join(' and ')}`);
      report.atMost(`more MB of memory for ten times ${tree} on ${backend}`, peaks[1] - peaks[0], 100);
    }
    await fill('true');
  }
}
