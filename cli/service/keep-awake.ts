import { type ChildProcess, spawn } from 'node:child_process';
import type { Backend } from '../../api/services';
import { isPaid, listLiveMachines } from './billing';

// A computer that sleeps ends no lease, so it is kept awake while a paid machine is live.

const inhibit = (what: string): string[] => [
  'systemd-inhibit',
  `--what=${what}`,
  '--who=merv-sandboxes',
  '--why=A paid machine is live',
  'cat',
];

/**
 * Each holds off sleep for as long as its `cat` runs, which is until our end of the pipe closes, however this process
 * ends. They are tried in order. Desktops suspend an idle computer by asking for sleep, so on Linux that is what to block,
 * but a system may allow a user to block only its own idle action.
 */
const INHIBITORS: Partial<Record<NodeJS.Platform, string[][]>> = {
  linux: [inhibit('idle:sleep'), inhibit('idle')],
  darwin: [['caffeinate', '-i', 'cat']],
};

class SleepLock {
  private holder: ChildProcess | undefined;
  private isWanted = false;

  constructor(private readonly log: Backend['log']) {}

  take(): void {
    if (this.isWanted) return;
    this.isWanted = true;
    this.holdWithFirst(INHIBITORS[process.platform] ?? []);
  }

  release(): void {
    this.isWanted = false;
    this.holder?.stdin?.end();
    this.holder = undefined;
  }

  private holdWithFirst([command, ...others]: string[][]): void {
    const [program, ...args] = command ?? [];
    if (!program) {
      this.log.warn('A paid machine is live, and this computer cannot be kept awake. No lease ends while it sleeps');
      return;
    }
    // Its own process group keeps Ctrl-C from it, and it gets none of our environment, which holds keys.
    const env = { PATH: process.env.PATH };
    const holder = spawn(program, args, { env, detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
    this.holder = holder;
    holder.stdin.on('error', () => {});
    // A program that is missing closes too, after its error.
    holder.on('error', () => {});
    holder.on('close', () => {
      if (this.holder === holder) this.holdWithFirst(others);
    });
  }
}

/** Gives the function that stops it. */
export function keepAwakeWhilePaying({ store, settings, log }: Backend): () => void {
  const lock = new SleepLock(log);
  let isStopped = false;
  const look = async (): Promise<void> => {
    // While the store does not answer, what was last known stands.
    const machines = await listLiveMachines(store).catch(() => undefined);
    if (!machines || isStopped) return;
    if (machines.some(isPaid)) lock.take();
    else lock.release();
  };
  void look();
  const timer = setInterval(look, settings.timings.pollMs);
  return () => {
    isStopped = true;
    clearInterval(timer);
    lock.release();
  };
}
