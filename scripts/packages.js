const { existsSync, lstatSync, rmSync, statSync, utimesSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { run } = require('./project');

/** npm writes this file when an install is complete. */
const INSTALLED_MARK = 'node_modules/.package-lock.json';
/** Exists while we install, so one that is found later tells of an install that was cut short. */
const INSTALLING_MARK = '.tools/installing';
const SQLITE = 'better-sqlite3';

function hasPackages() {
  const belongToAnotherCheckout = lstatSync('node_modules', { throwIfNoEntry: false })?.isSymbolicLink();
  if (belongToAnotherCheckout) return true;
  if (!existsSync(INSTALLED_MARK) || existsSync(INSTALLING_MARK)) return false;
  return statSync(INSTALLED_MARK).mtimeMs >= statSync('package-lock.json').mtimeMs;
}

/**
 * The variables that make npm compile against the headers that came with this `node`. Where only a registry can be
 * reached, npm can download neither a built SQLite nor the headers to build one with.
 */
function localHeadersEnv(node) {
  const prefix = join(node, '../..');
  return existsSync(join(prefix, 'include/node/node.h')) ? { npm_config_nodedir: prefix } : {};
}

/** Unpacks the packages. That is enough for the build, but they are installed only once they are compiled. */
async function fetchPackages() {
  console.error('Installing packages. The first time can take a few minutes.');
  const isFirstInstall = !existsSync('node_modules');
  writeFileSync(INSTALLING_MARK, '');
  // npm runs scripts/prepare.js, which would wait for the lock that this process holds.
  process.env.MERV_SETTING_UP = 'true';
  await run('npm', isFirstInstall ? 'ci' : 'install', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
}

function compile(names) {
  if (!process.env.npm_config_nodedir) Object.assign(process.env, localHeadersEnv(process.execPath));
  // Where npm cannot download a built SQLite, compiling it with its own flags takes five times as long, for queries that
  // are a fifth faster. The compiler also looks for warnings that SQLite's build then hides, which doubles its time.
  if (!process.env.CFLAGS) process.env.CFLAGS = '-Og -Wno-all -Wno-extra';
  return run('npm', 'rebuild', ...names);
}

/** SQLite takes as long as all the rest of a set-up, so it is compiled apart from the other packages. */
const compileSqlite = () => compile([SQLITE]);

function compileOtherPackages() {
  const { packages } = require('../package-lock.json');
  const paths = Object.keys(packages).filter((path) => path && packages[path].hasInstallScript);
  const names = new Set(paths.map((path) => path.split('node_modules/').at(-1)));
  names.delete(SQLITE);
  return compile(names);
}

function markPackagesInstalled() {
  utimesSync(INSTALLED_MARK, new Date(), new Date());
  rmSync(INSTALLING_MARK);
}

module.exports = {
  compileOtherPackages,
  compileSqlite,
  fetchPackages,
  hasPackages,
  localHeadersEnv,
  markPackagesInstalled,
};
