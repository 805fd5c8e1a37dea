import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { historyToJSON } from '@temporalio/common/lib/proto-utils';
import Database from 'better-sqlite3';
import { usePrograms } from '../../cli/programs';
import { version } from '../../package.json';
import { fakes } from '../fakes';
import { startWorld } from '../support/world';
import { MASTER_KEY, RECORDED, readEverything } from './read-back';
import { liveThroughEverything } from './scenes';

/** Records what this release stores, for later releases to replay and open. Usage: npm run record [-- NAME] */
async function main([name = version]: string[]) {
  const folder = join(RECORDED, name);
  if (existsSync(folder)) throw new Error(`${folder} exists, and a release's record is never replaced. Give a name.`);
  usePrograms();
  const cloud = await fakes.digitalocean().start();
  const world = await startWorld({
    clouds: [cloud],
    env: { MERV_MASTER_KEY: MASTER_KEY, MERV_SWEEP_SECONDS: '10' },
    timings: { bootTimeoutMs: 15_000, historyEvents: 150 },
  });
  try {
    const { keys, openMachine } = await liveThroughEverything(world, cloud);
    await world.kill('gateway', 'worker');

    const histories = [];
    for await (const { workflowId, runId, type } of world.temporal.workflow.list()) {
      const history = await world.temporal.workflow.getHandle(workflowId, runId).fetchHistory();
      // These name the computer that made the record.
      const json = JSON.parse(historyToJSON(history), (key, value) => (ABOUT_THE_HOST.test(key) ? undefined : value));
      histories.push({ workflowId, type, history: json });
    }
    mkdirSync(join(folder, 'data'), { recursive: true });
    writeFileSync(join(folder, 'histories.json.gz'), gzipSync(JSON.stringify(histories)));

    const db = new Database(join(world.dataDir, 'merv.db'));
    db.prepare('vacuum into ?').run(join(folder, 'data/merv.db'));
    db.close();
    cpSync(join(world.dataDir, 'blobs'), join(folder, 'data/blobs'), { recursive: true });
    recordRunner(openMachine, join(folder, 'runner.tar.gz'));
    const at = Date.now();
    const replies = await readEverything(folder, { at, keys });
    writeFileSync(join(folder, 'replies.json'), `${JSON.stringify({ at, keys, replies }, null, 1)}\n`);
    console.log(`Recorded ${histories.length} histories and a data folder in ${folder}`);
  } finally {
    await Promise.all([world.stop(), cloud.stop()]);
  }
}

/** Packs the runner's folder on a machine: its programs, and the receipts of jobs that run and that have ended. */
function recordRunner({ dir, sandbox_uid }, archive: string) {
  const runnerFolder = execFileSync('find', [dir, '-path', `*/.merv/${sandbox_uid}`, '-prune'], { encoding: 'utf8' });
  const anonymous = ['--owner=0', '--group=0', '--numeric-owner'];
  const withoutKeys = ['--exclude=./watchers/*', '--exclude=*host_key*', '--exclude=*_key', '--exclude=*_key.pub'];
  execFileSync('tar', ['-czf', archive, ...anonymous, ...withoutKeys, '-C', runnerFolder.trim(), '.']);
}

const ABOUT_THE_HOST = /^(identity|stackTrace|\w*StickyTaskQueue)$/;

main(process.argv.slice(2)).then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
