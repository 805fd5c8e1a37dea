const assert = require('node:assert');
const { execFileSync } = require('node:child_process');
const { mkdirSync, mkdtempSync, rmSync, writeFileSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { delimiter, dirname, join } = require('node:path');
const { pathToFileURL } = require('node:url');
const { usePrograms } = require('../dist/cli/programs');
const { localHeadersEnv } = require('./packages');
const { fail } = require('./project');
const { ensureLtsNode } = require('./test-programs');

// Installs the package outside the checkout, as a user would. Then it imports it, requires it and runs its demo.
// Usage: npm run test:package [-- pack git lts]. With no route named, it takes all three.

const ROUTES = {
  /** The tarball of `npm pack`, on the Node.js that runs this script. */
  pack: { findNode: () => process.execPath, prepareSource: packTarball },
  /** The last commit by its git URL, which makes npm build the package. */
  git: { findNode: () => process.execPath, prepareSource: lastCommitUrl },
  /** The tarball again, on the newest LTS of Node.js. */
  lts: { findNode: ensureLtsNode, prepareSource: packTarball },
};

const LOAD_AS = {
  module: "import { MervClient } from 'merv-sandboxes'; console.log(MervClient.name)",
  commonjs: "console.log(require('merv-sandboxes').MervClient.name)",
};

function readOutput(command, args, options) {
  return execFileSync(command, args, { encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'], ...options }).trim();
}

function packTarball(folder) {
  const printed = readOutput('npm', ['pack', '--silent', '--pack-destination', folder]);
  return `./${printed.split('\n').at(-1)}`;
}

function lastCommitUrl() {
  return `git+${pathToFileURL(process.cwd())}#${readOutput('git', ['rev-parse', 'HEAD'])}`;
}

/** The environment of a user who has this `node`. npm runs on it, and so compiles SQLite for it. */
function environmentWith(node) {
  const env = { ...process.env, PATH: [dirname(node), process.env.PATH].join(delimiter) };
  if (node !== process.execPath) {
    // These belong to the Node.js that runs this script.
    delete env.npm_config_node_gyp;
    delete env.npm_config_nodedir;
  }
  return { ...localHeadersEnv(node), ...env };
}

async function checkRoute(name) {
  const { findNode, prepareSource } = ROUTES[name];
  const env = environmentWith(await findNode());
  const root = mkdtempSync(join(tmpdir(), 'merv-package-'));
  const folder = join(root, 'a user');
  const runAsUser = (command, ...args) => readOutput(command, args, { cwd: folder, env });
  try {
    mkdirSync(folder);
    writeFileSync(join(folder, 'package.json'), '{"private": true}');
    console.log(`Installing by the ${name} route, on Node.js ${runAsUser('node', '--version')}. This takes minutes.`);
    runAsUser('npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', prepareSource(folder));
    for (const [type, script] of Object.entries(LOAD_AS)) {
      assert.equal(runAsUser('node', `--input-type=${type}`, '--eval', script), 'MervClient');
    }
    console.log(runAsUser(join(folder, 'node_modules/.bin/merv-sandboxes'), 'demo'));
    console.log(`The ${name} route works.`);
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}

async function main() {
  const known = Object.keys(ROUTES);
  const named = process.argv.slice(2);
  if (named.some((name) => !known.includes(name))) throw new Error(`The routes are ${known.join(', ')}.`);
  // Temporal and sshd are taken from the checkout, so that nothing is left in the user's cache.
  usePrograms();
  for (const name of named.length > 0 ? named : known) await checkRoute(name);
}

main().catch(fail);
