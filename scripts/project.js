const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { existsSync, readdirSync } = require('node:fs');
const { join } = require('node:path');

// Every script works from the project's root, wherever it was started.
process.chdir(join(__dirname, '..'));

const sourceFolders = require('../tsconfig.json').include.filter((folder) => existsSync(folder));

function filesIn(dir) {
  return readdirSync(dir, { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? filesIn(join(dir, entry.name)) : join(dir, entry.name),
  );
}

const bin = (name) => join('node_modules', '.bin', name);

async function run(command, ...args) {
  const [code, signal] = await once(spawn(command, args, { stdio: 'inherit' }), 'exit');
  if (code !== 0) throw new Error(`${[command, ...args.slice(0, 1)].join(' ')} failed (${signal ?? code}).`);
}

/** Unlike `Promise.all`, it waits for every step even if one fails, so that none goes on after the lock is given up. */
async function runSideBySide(steps) {
  for (const { reason } of await Promise.allSettled(steps)) if (reason) throw reason;
}

/** Reports an error and lets the script go on, to exit with 1 at its end. */
function fail(error) {
  console.error(error.message);
  process.exitCode = 1;
}

module.exports = { bin, fail, filesIn, run, runSideBySide, sourceFolders };
