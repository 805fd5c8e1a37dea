import { cpus, totalmem } from 'node:os';
import { usePrograms } from '../../cli/programs';
import { bigFile, bigLog, folderOntoMachine, saves, savesMemory, savesOnServers } from './bytes';
import { cloudCalls, fleet, takeover } from './fleet';
import { flood } from './flood';
import { bundleFloor } from './floor';
import { longLease, records } from './growth';
import { roundTrips, throughput } from './latency';
import { launches } from './launches';
import { report } from './report';
import { Service } from './service';
import { restart, warmStart } from './start';
import { largeFleetSweep } from './sweep';
import { manyTrials, recovery, sweeps, sweepTokens } from './tasks';

const PARTS = {
  roundTrips,
  throughput,
  flood,
  launches,
  bigLog,
  bigFile,
  folderOntoMachine,
  saves,
  savesOnServers,
  savesMemory,
  sweeps,
  sweepTokens,
  recovery,
  manyTrials,
  longLease,
  records,
  fleet,
  largeFleetSweep,
  cloudCalls,
  takeover,
  warmStart,
  restart,
};

async function main() {
  const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
  const unknown = names.find((name) => !Object.hasOwn(PARTS, name));
  if (unknown) throw new Error(`There is no part named ${unknown}. Choose from: ${Object.keys(PARTS).join(' ')}`);
  usePrograms();
  console.log(
    `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`,
  );
  await bundleFloor();
  for (const name of names) {
    console.log(`\n${name}`);
    const service = new Service();
    try {
      await PARTS[name](service);
      if (service.connection) report.note(`requests that Temporal throttled: ${await service.throttled()}`);
    } finally {
      await service.remove();
    }
  }
  report.summary();
}

main().then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
