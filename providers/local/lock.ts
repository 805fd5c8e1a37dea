import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, fstatSync, openSync } from 'node:fs';
import { ifPresent } from './life';
import { program } from './programs';

/** flock's exit code when the wait ran out. */
const LOCK_IS_HELD = 1;

/**
 * Runs `action` with a machine's folder locked: a boot takes the lock exclusively, and everything else shares it. The
 * lock belongs to the descriptor, so it ends with a killed caller, unless a child that it was handed to still has it.
 */
export async function withLock<T>(
  dir: string,
  mode: 'exclusive' | 'shared',
  waitSeconds: number,
  action: (fd: number) => T | Promise<T>,
): Promise<T | 'busy' | 'absent'> {
  const fd = ifPresent(() => openSync(dir, 'r'));
  if (fd === undefined) return 'absent';
  try {
    // Node.js has no call for this lock, so the program takes it on our descriptor, which it gets as its number 3.
    const args = [`--${mode}`, `--wait=${waitSeconds}`, '3'];
    const flock = spawn(program('flock'), args, { stdio: ['ignore', 'ignore', 'ignore', fd] });
    const [code] = await once(flock, 'exit');
    if (code === LOCK_IS_HELD) return 'busy';
    if (code !== 0) throw new Error(`flock could not lock ${dir}.`);
    const wasRemovedMeanwhile = fstatSync(fd).nlink === 0;
    return wasRemovedMeanwhile ? 'absent' : await action(fd);
  } finally {
    closeSync(fd);
  }
}
