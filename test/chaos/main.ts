import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { usePrograms } from '../../cli/programs';
import { check } from './checker';
import { gather } from './evidence';
import { listSavedArtifacts, writersFiles } from './saved-files-rule';
import { Storm } from './storm';

const count = (least: number) => (text: string) => {
  if (!/^\d+$/.test(text.trim()) || Number(text) < least)
    throw new InvalidArgumentError(`It takes a whole number, ${least} or more.`);
  return Number(text);
};

const options = new Command('npm run chaos --')
  .description('Agents rent machines and run jobs while everything fails, and a checker judges. See docs/chaos.md.')
  .option('--seed <text>', 'decides the work and the faults', '1')
  .option('--leases <count>', 'at least this many leases', count(1), 40)
  .option('--jobs <count>', 'at least this many jobs', count(0), 200)
  .option('--tasks <count>', 'this many tasks of three trials', count(0), 5)
  .option('--kills <count>', 'SIGKILLs of workers, gateways, Temporal and the database', count(0), 8)
  .option('--agents <count>', 'leases in use at once', count(1), 48)
  .addOption(
    new Option('--backend <name>', 'postgres adds S3 and doubles the processes')
      .choices(['sqlite', 'postgres'])
      .default('sqlite'),
  )
  .option('--summary <file>', "where to save the summary (beside the run's folder)")
  .option('--keep', "keep the run's folder even if all is well")
  .option('--plant', 'plant a leak and a double run, which must fail the check')
  .parse()
  .opts();
options.agents = Math.min(options.agents, options.leases);

function tally(names: string[]) {
  const counts = {};
  for (const name of names.toSorted()) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}

const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);

/** How much the rule on saved files had to judge, and how often a fault met a save or a collection of garbage. */
function summarizeSaves({ leases, rentals, books, kills, garbage }) {
  const artifacts = listSavedArtifacts({ leases, rentals });
  const countFilesSeen = ({ target, saves }) =>
    new Set(saves.flatMap(({ files }) => Object.keys(writersFiles(target, files)))).size;
  const faults = [
    ...books.flatMap((thing) => thing.faults),
    ...kills.map((kill) => ({ ...kill, kind: 'worker_killed' })),
  ];
  const tallyFaults = (work: string) => tally(faults.filter(({ during }) => during === work).map(({ kind }) => kind));
  return {
    saves_seen: sum(artifacts.map(({ saves }) => saves.length)),
    files_seen: sum(artifacts.map(countFilesSeen)),
    broken_downloads: sum(rentals.map(({ brokenDownloads }) => brokenDownloads)),
    artifacts: tally(artifacts.map(({ artifact }) => artifact?.status ?? 'none')),
    objects_deleted: sum(rentals.map(({ objectsDeleted }) => objectsDeleted)),
    collections_seen: garbage.collections,
    packs_removed: garbage.packsRemoved,
    faults_during_saves: tallyFaults('save'),
    faults_during_collections: tallyFaults('collection'),
  };
}

function summarizeTasks({ tasks, taskLeases, journal }) {
  const trials = tasks.flatMap(({ ended }) => ended?.trials ?? []);
  const countNotes = (what: string) => journal.filter((line) => line.startsWith(`${what} tsk_`)).length;
  return {
    endings: tally(tasks.map(({ ended }) => `${ended?.state} ${ended?.reason}`)),
    leases: tally(taskLeases.map(({ end_reason }) => end_reason)),
    trials: tally(trials.map(({ state }) => state)),
    attempts: sum(trials.map(({ attempts }) => attempts)),
    resumed_from_a_checkpoint: countNotes('resumed'),
    met_a_half_written_checkpoint: countNotes('half'),
  };
}

function summarize(evidence, violations, storm: Storm) {
  const { leases, rentals, books, kills, webhooks, histories, planted, journal } = evidence;
  const jobs = leases.flatMap((lease) => lease.jobs);
  const machines = books.filter(({ kind }) => kind === 'machine');
  const found = Object.entries<string[]>(violations);
  return {
    ok: found.every(([, list]) => list.length === 0),
    seed: options.seed,
    backend: options.backend,
    leases: leases.length,
    machines: machines.length,
    jobs: jobs.length,
    histories,
    kills: tally(kills.map(({ part }) => part)),
    cloud_faults: storm.clouds.faults,
    machine_faults: tally(machines.flatMap(({ faults }) => faults.map(({ kind }) => kind))),
    end_reasons: tally(leases.map(({ end_reason }) => end_reason)),
    outcomes: tally(jobs.map(({ state, status, reason }) => `${state} ${status} ${reason}`)),
    covered: {
      merv_run: jobs.filter(({ kind }) => kind === 'merv_run').length,
      extensions: rentals.flatMap(({ grants }) => grants.slice(1)).length,
      refused_by_a_limit: rentals.filter(({ refused, refusedMore }) => refused === 'spend_limit' || refusedMore).length,
      failovers: leases.filter(({ attempts }) => attempts?.length > 1).length,
      auto_extended: leases.filter(({ sandbox_uid, time_limit }) => {
        const { ending, grants } = rentals.find(({ uids }) => uids.includes(sandbox_uid)) ?? {};
        return ending === 'auto_extend' && time_limit > grants.reduce((sum, { seconds }) => sum + seconds, 0);
      }).length,
      retained: leases.filter(({ retained }) => retained?.files).length,
      rescued: leases.filter(({ rescued }) => rescued?.files).length,
      checkpoints_in_a_stop_grace: journal.filter((line) => line.startsWith('checkpoint ')).length,
      with_secrets: rentals.flatMap((rental) => rental.jobs).filter(({ kind, first }) => kind === 'secret' && first)
        .length,
      webhooks: webhooks.length,
    },
    saves: summarizeSaves(evidence),
    tasks: summarizeTasks(evidence),
    violations: Object.fromEntries(found.map(([rule, list]) => [rule, list.length])),
    examples: found.flatMap(([rule, list]) => list.slice(0, 10).map((text) => `${rule}: ${text}`)),
    planted,
  };
}

async function main() {
  usePrograms();
  const began = Date.now();
  const seconds = () => Math.round((Date.now() - began) / 1000);
  const dir = mkdtempSync(join(tmpdir(), 'merv-chaos-'));
  const storm = new Storm(dir, options);
  const abort = async (cause) => {
    console.error(cause, `\nThe run was cut short. Its logs are in ${dir}`);
    await storm.stop().finally(() => process.exit(2));
  };
  for (const event of ['SIGINT', 'SIGTERM', 'uncaughtException']) process.on(event, abort);
  console.error(`Running in ${dir}`);
  const report = () => `${seconds()} s: ${Math.floor(storm.progress * 100)}% done, ${storm.service.kills.length} kills`;
  setInterval(() => console.error(report()), 15_000);

  await storm.start();
  await storm.blow();
  console.error(`${report()}. Checking`);
  const evidence = await gather(storm);
  await storm.stop();
  writeFileSync(join(dir, 'evidence.json'), JSON.stringify(evidence));
  const summary = summarize(evidence, check(evidence), storm);
  const folder = summary.ok && !options.keep ? null : dir;
  if (!folder) rmSync(dir, { recursive: true, force: true });

  // npm runs scripts in the package's folder, not the caller's.
  const file = resolve(process.env.INIT_CWD ?? '.', options.summary ?? `${dir}.json`);
  const text = `${JSON.stringify({ ...summary, seconds: seconds(), folder }, null, 2)}\n`;
  process.stdout.write(text);
  writeFileSync(file, text);
  console.error(`Saved as ${file}`);
  process.exit(summary.ok ? 0 : 1);
}

void main();
