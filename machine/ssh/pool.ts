import pLimit from 'p-limit';
import type { MachineAccess } from '../../contract/machine';
import { installScripts, scriptsFolder } from '../runner/scripts';
import { assignments, quote, quoteWords } from '../shell';
import { type Command, Connection, PRECONDITION_FAILED, type RunOptions, runCommand, Unreachable } from './connection';
import type { Keys } from './keys';

/** sshd allows 10 sessions on a connection by default, and a watch or two take some. */
const CHANNELS = 5;
const IDLE_MS = 60_000;
/** A transfer's connection waits this long for the next, since a handshake costs more than a small save does. */
const SPARE_MS = 5000;

/** The machine ran the command and said no, for the reason in the message. */
export class MachineRefused extends Error {
  override readonly name = 'MachineRefused';

  constructor(
    readonly code: number,
    stderr: string,
  ) {
    super(stderr || `The machine's runner exited with ${code}.`);
  }
}

/** Not a `MachineRefused`, which callers take for the program's own answer, such as "those bytes have expired". */
export class CannotInstall extends Unreachable {
  constructor(stderr = '') {
    super(`The runner is missing from the machine, and could not be installed. ${stderr.slice(-300)}`.trim());
  }
}

/** A file in `machine/scripts/`. */
type Program =
  'runner' | 'files' | 'save' | 'restore' | 'idle' | 'watch' | 'backstop' | 'gpus' | 'trial' | 'repair' | 'containers';
type Argument = string | number;

/** The command's `exit` rejects unless it is 0. */
export type StartProgram = (program: Program, args: Argument[]) => Promise<Command>;

/**
 * A bootstrapped machine, on which the runner's programs can be called. Each call carries a test that the current
 * runner is there, so it is installed where an earlier release set the machine up or a job has removed it, and other
 * machines pay nothing.
 */
export class Machine {
  usedAt = Date.now();
  /** The connection that calls share, from the moment it is asked for. */
  private shared?: Promise<Connection>;
  /** The same connection, once it is open. */
  private current?: Connection;
  /** The connections of transfers that have ended, each with the timer that closes it. */
  private readonly spares = new Map<Connection, NodeJS.Timeout>();
  private installing?: Promise<void>;
  private isClosed = false;
  private readonly limit = pLimit(CHANNELS);

  constructor(
    private readonly access: MachineAccess,
    private readonly privateKey: string,
  ) {}

  get idle(): boolean {
    return Date.now() - this.usedAt > IDLE_MS && (this.current?.idle ?? true);
  }

  /** Gives what the program printed, and throws unless it exited with 0. */
  async call(program: Program, args: Argument[], options?: RunOptions): Promise<Buffer> {
    // Connecting outside the limit lets a queue of calls fail together, not one handshake after another.
    const connection = await this.sharedConnection();
    const run = () =>
      runCommand(connection, this.commandLine(program, args), { ...options, precondition: this.hasRunner });
    return this.limit(async () => {
      let result = await run();
      if (result.code === PRECONDITION_FAILED) {
        await this.installRunner(connection);
        result = await run();
      }
      if (result.code === PRECONDITION_FAILED) throw new CannotInstall();
      if (result.code !== 0) throw new MachineRefused(result.code, result.stderr);
      return result.stdout;
    });
  }

  /** Starts a long, quiet program on the shared connection. */
  async follow(program: Program, signal: AbortSignal, args: Argument[] = []): Promise<Command> {
    return this.start(await this.sharedConnection(), this.commandLine(program, args), signal);
  }

  /** Runs a transfer on a connection of its own, so that it delays no other call. `use` reads or feeds it. */
  transfer<T>(
    args: Argument[],
    signal: AbortSignal,
    use: (command: Command) => Promise<T>,
    program: Program = 'files',
  ): Promise<T> {
    return this.withOwnConnection(signal, async (start) => {
      const command = await start(program, args);
      const [result] = await Promise.all([use(command), command.exit]);
      return result;
    });
  }

  /** The same for a transfer that takes several programs. Those that still run when `use` ends are cut off. */
  async withOwnConnection<T>(signal: AbortSignal, use: (start: StartProgram) => Promise<T>): Promise<T> {
    const connection = this.takeSpare() ?? (await this.open());
    let isReusable = false;
    try {
      const result = await use(async (program, args) => {
        const command = await this.start(connection, this.commandLine(program, args), signal);
        const exit = command.exit.then((ended) => {
          if (ended.code !== 0) throw new MachineRefused(ended.code, ended.stderr);
          return ended;
        });
        return { ...command, exit };
      });
      isReusable = connection.idle && !signal.aborted && !this.isClosed;
      return result;
    } finally {
      if (isReusable) this.keepSpare(connection);
      else connection.close();
    }
  }

  private keepSpare(connection: Connection): void {
    const discard = (): void => {
      this.spares.delete(connection);
      connection.close();
    };
    this.spares.set(connection, setTimeout(discard, SPARE_MS).unref());
  }

  private takeSpare(): Connection | undefined {
    for (const [connection, timer] of this.spares) {
      clearTimeout(timer);
      this.spares.delete(connection);
      if (!connection.closed) return connection;
    }
    return undefined;
  }

  close(): void {
    this.isClosed = true;
    for (const connection of this.spares.keys()) connection.close();
    this.shared?.then(
      (connection) => connection.close(),
      () => {},
    );
  }

  private get home(): string {
    if (!this.access.home) throw new Unreachable('The machine has not been set up yet.');
    return this.access.home;
  }

  /** A shell test, with the same parts as `is_laid_out` in `scripts/layout.sh`. */
  private get hasRunner(): string {
    const folders = ['jobs', 'open', 'tmp', 'watchers'].map((name) => `-d ${quote(`${this.home}/${name}`)}`);
    const files = [`-x ${quote(`${scriptsFolder(this.home)}/runner`)}`, `-s ${quote(`${this.home}/env`)}`];
    return [...files, ...folders].map((part) => `test ${part}`).join(' && ');
  }

  private commandLine(program: Program, args: Argument[]): string {
    return `exec ${quoteWords([`${scriptsFolder(this.home)}/${program}`, ...args])}`;
  }

  /** Resolves only once the program has begun, because what a caller streams to it could not be sent again. */
  private async start(connection: Connection, line: string, signal: AbortSignal): Promise<Command> {
    const tryToStart = async (): Promise<Command | null> => {
      const { began, ...command } = connection.start(line, signal, this.hasRunner);
      const lacksRunner = command.exit.then(({ code }) => code === PRECONDITION_FAILED);
      return (await Promise.race([began.then(() => false), lacksRunner])) ? null : command;
    };
    const first = await tryToStart();
    if (first) return first;
    await this.installRunner(connection);
    const second = await tryToStart();
    if (!second) throw new CannotInstall();
    return second;
  }

  /** Calls that find the runner missing at the same time share one installation. */
  private installRunner(connection: Connection): Promise<void> {
    const install = async (): Promise<void> => {
      const stdin = installScripts({
        before: [assignments({ merv: this.home })],
        after: ['exec "$lib/repair" </dev/null'],
      });
      const { code, stderr } = await runCommand(connection, 'exec sh -s', { stdin });
      if (code !== 0) throw new CannotInstall(stderr);
    };
    this.installing ??= install().finally(() => {
      this.installing = undefined;
    });
    return this.installing;
  }

  private open(): Promise<Connection> {
    return Connection.open({ ...this.access, privateKey: this.privateKey, hostKeys: [this.access.hostKey] });
  }

  private sharedConnection(): Promise<Connection> {
    this.usedAt = Date.now();
    if (this.current?.closed) {
      this.shared = undefined;
      this.current = undefined;
    }
    this.shared ??= this.open().then(
      (connection) => {
        this.current = connection;
        return connection;
      },
      (error: unknown) => {
        this.shared = undefined;
        throw error;
      },
    );
    return this.shared;
  }
}

/** One connection for each machine in this process, closed when it has been unused for a while. */
export class Pool {
  private readonly machines = new Map<string, Machine>();
  private readonly reaper = setInterval(() => this.drop((machine) => machine.idle), IDLE_MS).unref();

  constructor(private readonly keys: Keys) {}

  machine(uid: string, access: MachineAccess): Machine {
    const id = [uid, access.host, access.port, access.hostKey, access.home].join(' ');
    const machine = this.machines.get(id) ?? new Machine(access, this.keys.service(uid).privateKey());
    machine.usedAt = Date.now();
    this.machines.set(id, machine);
    return machine;
  }

  close(): void {
    clearInterval(this.reaper);
    this.drop(() => true);
  }

  private drop(unwanted: (machine: Machine) => boolean): void {
    for (const [id, machine] of this.machines) {
      if (!unwanted(machine)) continue;
      machine.close();
      this.machines.delete(id);
    }
  }
}
