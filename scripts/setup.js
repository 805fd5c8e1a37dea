// Installs the packages, builds dist/ and installs the programs, skipping whatever is already done.
// Keep this file to syntax that Node.js 12 can parse, or an old Node.js fails before the version check runs.
require('../cli/require-supported-node');

const { build, isBuilt } = require('./build');
const { exclusively } = require('./lock');
const {
  compileOtherPackages,
  compileSqlite,
  fetchPackages,
  hasPackages,
  markPackagesInstalled,
} = require('./packages');
const { fail, runSideBySide } = require('./project');

const isForTests = process.argv.includes('--tests');
/** The tests check the client's type declarations, as a user of the package gets them. */
const buildOptions = { needsDeclarations: isForTests };

async function buildAndInstallPrograms() {
  if (!isBuilt(buildOptions)) {
    console.error('Building.');
    await build(buildOptions);
  }
  await installPrograms();
}

/** This loads dist/, so the build must come first. */
function installPrograms() {
  if (isForTests) return require('./test-programs').ensureTestPrograms();
  return require('../dist/cli/programs').ensurePrograms();
}

async function installAll() {
  // Another setup may have done any step while this one waited for the lock.
  if (hasPackages()) return buildAndInstallPrograms();
  await fetchPackages();
  // The packages count as installed even if the build fails, so that the next try need not compile them again.
  const otherPackages = compileOtherPackages();
  const allPackages = runSideBySide([compileSqlite(), otherPackages]).then(markPackagesInstalled);
  await runSideBySide([allPackages, otherPackages.then(buildAndInstallPrograms)]);
}

async function setUp() {
  await (hasPackages() && isBuilt(buildOptions) ? installPrograms() : exclusively(installAll));
}

setUp().catch(fail);
