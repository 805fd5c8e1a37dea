const { mkdirSync, readlinkSync, rmSync, symlinkSync } = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');

/** A link whose target is the holder's process id. Making a link is atomic, and fails if it exists. */
const LOCK = '.tools/setup.lock';
const RETRY_MS = 200;
const QUIET_TRIES = 10;

function tryLock() {
  try {
    symlinkSync(String(process.pid), LOCK);
    return true;
  } catch (error) {
    if (error.code !== 'EEXIST') throw error;
  }
  removeLockIfHolderDied();
  return false;
}

function removeLockIfHolderDied() {
  try {
    const holder = Number(readlinkSync(LOCK));
    // In a container, a run that was killed may well have had our own process id.
    if (holder === process.pid) rmSync(LOCK);
    // Signal 0 is not delivered. It only throws ESRCH if there is no such process.
    else process.kill(holder, 0);
  } catch (error) {
    if (error.code === 'ESRCH') rmSync(LOCK, { force: true });
  }
}

/** One setup or build at a time. This runs before any package is installed, so it cannot use one. */
async function exclusively(action) {
  mkdirSync('.tools', { recursive: true });
  for (let tries = 0; !tryLock(); tries++) {
    if (tries === QUIET_TRIES) console.error(`Waiting for another setup. If there is none, delete ${LOCK}.`);
    await sleep(RETRY_MS);
  }
  try {
    await action();
  } finally {
    rmSync(LOCK, { force: true });
  }
}

module.exports = { exclusively };
