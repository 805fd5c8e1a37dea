import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export interface TemporalServer {
  address: string;
  ui: string;
  /** Resolves once it takes connections. */
  ready: Promise<void>;
  /** Rejects if it ends before `stop`. */
  failed: Promise<never>;
  /** Asks it to stop, and kills it after `withinMs`. With 0 it is killed at once. */
  stop(withinMs?: number): Promise<void>;
}

/** The defaults pace task queues for a shared cluster, which triples a short job's time. `docs/performance.md` has more. */
const TUNING = {
  'history.transferProcessorMaxPollRPS': 1000,
  'history.visibilityProcessorMaxPollRPS': 1000,
  'history.timerProcessorMaxPollRPS': 1000,
  'history.MaxBufferedQueryCount': 1000,
  'history.maxInFlightUpdates': 1000,
  'history.timerProcessorMaxTimeShift': '"10ms"',
  // A worker gets an activity in the reply to the task that scheduled it, with no trip through the queue.
  'system.enableActivityEagerExecution': true,
};

/** Ties the server to this process, however that ends: a line on the pipe asks it to stop, and its closing kills it. */
const SUPERVISOR_SCRIPT = `exec 3<&0
"$@" </dev/null 3<&- & server=$!
{ read -r _ && kill "$server" && read -r _; kill -KILL "$server"; } <&3 2>/dev/null &
wait "$server"; kill "$!" 2>/dev/null`;

const STOP_TIMEOUT_MS = 3000;
const POLL_MS = 25;

/** Temporal's development server, with its data on disk. */
export async function startTemporal(dataDir: string, ports = { grpc: 7233, ui: 8233 }): Promise<TemporalServer> {
  const [port, uiPort] = await Promise.all([findFreePort(ports.grpc), findFreePort(ports.ui)]);
  const logFile = join(dataDir, 'temporal.log');
  const args = [
    ...['temporal', 'server', 'start-dev', '--ip', '127.0.0.1', '--port', `${port}`, '--ui-port', `${uiPort}`],
    ...['--db-filename', join(dataDir, 'temporal.db'), '--log-level', 'error'],
    ...['journal_mode=wal', 'synchronous=full'].flatMap((pragma) => ['--sqlite-pragma', pragma]),
    ...Object.entries(TUNING).flatMap(([name, value]) => ['--dynamic-config-value', `${name}=${value}`]),
  ];
  const log = openSync(logFile, 'w');
  // It gets none of our environment, which holds keys. GOGC makes it collect garbage less often, which saves about a
  // third of its idle CPU.
  const env = { PATH: process.env.PATH, HOME: dataDir, GOGC: '400' };
  // Detached, so that Ctrl-C leaves it up while the worker finishes its work.
  const supervisor = spawn('sh', ['-c', SUPERVISOR_SCRIPT, 'sh', ...args], {
    detached: true,
    env,
    stdio: ['pipe', log, log],
  });
  closeSync(log);
  supervisor.stdin?.on('error', () => {});

  let stopping = false;
  const exited = once(supervisor, 'exit');
  const failed = exited.then(() => {
    if (stopping) return new Promise<never>(() => {});
    const lastLine = readFileSync(logFile, 'utf8').trim().split('\n').at(-1)?.slice(0, 300);
    throw new Error(`Temporal stopped (${lastLine}). See ${logFile}, and start again.`);
  });
  const awaitListening = async (): Promise<void> => {
    const isAlive = (): boolean => supervisor.exitCode === null && supervisor.signalCode === null;
    while (isAlive() && !(await acceptsConnections(port))) await sleep(POLL_MS);
  };
  const ready = Promise.race([failed, awaitListening()]);
  // A failure may come before the caller awaits this, and must not count as an unhandled rejection.
  ready.catch(() => {});
  return {
    address: `127.0.0.1:${port}`,
    ui: `http://127.0.0.1:${uiPort}`,
    ready,
    failed,
    async stop(withinMs = STOP_TIMEOUT_MS) {
      stopping = true;
      if (withinMs > 0) supervisor.stdin?.write('\n');
      await Promise.race([exited, sleep(withinMs, null, { ref: false })]);
      supervisor.stdin?.end();
      await exited;
    },
  };
}

/** Gives `wanted` if it is free, and otherwise any port that is. */
async function findFreePort(wanted: number): Promise<number> {
  const server = createServer().listen(wanted, '127.0.0.1');
  try {
    await once(server, 'listening');
  } catch (error) {
    if (wanted === 0) throw error;
    return findFreePort(0);
  }
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

async function acceptsConnections(port: number): Promise<boolean> {
  const socket = connect(port, '127.0.0.1');
  const connected = await once(socket, 'connect').then(Boolean, () => false);
  socket.destroy();
  return connected;
}
