import { admissionSuite } from './admission.suite';
import { filesSuite } from './files.suite';
import { useWorld, type World } from './harness';
import { jobStagesSuite } from './job-stages.suite';
import { jobsSuite } from './jobs.suite';
import { leasesSuite } from './leases.suite';
import { ledgerSuite } from './ledger.suite';
import { logsSuite } from './logs.suite';
import { openingSuite } from './opening.suite';
import { samplesSuite } from './samples.suite';
import { garbageSuite } from './saves/garbage.suite';
import { watchesSuite } from './watches.suite';

const SUITES = {
  opening: openingSuite,
  admission: admissionSuite,
  ledger: ledgerSuite,
  leases: leasesSuite,
  watches: watchesSuite,
  jobs: jobsSuite,
  'job stages': jobStagesSuite,
  logs: logsSuite,
  samples: samplesSuite,
  files: filesSuite,
  'the garbage of saves': garbageSuite,
};

/** What the store promises on every backend. Each suite gets a database and a blob store of its own. */
export function describeEverySuite(newSite: World['newSite']) {
  for (const [name, suite] of Object.entries(SUITES)) describe(name, () => suite(useWorld(newSite)));
}
