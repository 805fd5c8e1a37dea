import { randomUUID } from 'node:crypto';
import { PassThrough, type Readable, Transform, type Writable } from 'node:stream';
import { Client, type ClientChannel, type ServerHostKeyAlgorithm } from 'ssh2';
import { MiB } from '../../contract/limits';
import type { Endpoint } from '../../contract/machine';
import { blobToKey, fingerprint, readKeyType } from './public-key';

/** The machine did not answer. That says nothing of what happened on it. */
export class Unreachable extends Error {
  override readonly name: string = 'Unreachable';
}

export class HostKeyChanged extends Unreachable {
  override readonly name = 'HostKeyChanged';
}

/** The machine answered, but did not accept the key. */
export class LoginRefused extends Unreachable {}

export interface Login extends Endpoint {
  privateKey: string;
  /** Any one of these is accepted. Null accepts whichever the host shows: only for a first contact with no pin. */
  hostKeys: string[] | null;
}

export interface Exit {
  code: number;
  /** The last of what it wrote to standard error. */
  stderr: string;
}

/** A running command. If it is cut off, `exit` rejects and `stdout` just ends, so always await `exit`. */
export interface Command {
  stdin: Writable;
  stdout: Readable;
  exit: Promise<Exit>;
}

/** The exit code of a command that did not run because its precondition failed. No program of ours uses it. */
export const PRECONDITION_FAILED = 97;

const HANDSHAKE_MS = 10_000;
const KEEPALIVE_MS = 10_000;
/** The pauses before each new try to open a session that sshd refused. */
const REOPEN_MS = [2, 10, 30, 100, 300, 1000];
const STDERR_KEPT = 2000;
const STDOUT_BUFFER_BYTES = MiB;
const DEFAULT_TIMEOUT_MS = 20_000;
const DEFAULT_MAX_BYTES = 16 * MiB;

/** One SSH connection whose host key was checked. */
export class Connection {
  hostKey = '';
  closed = false;
  private readonly client = new Client();
  /** For each command under way, the function that fails it. */
  private readonly running = new Set<(error: Error) => void>();

  static async open(login: Login): Promise<Connection> {
    const connection = new Connection();
    await connection.connect(login);
    return connection;
  }

  get idle(): boolean {
    return this.running.size === 0;
  }

  close(error: Error = new Unreachable('The SSH connection was lost.')): void {
    this.closed = true;
    this.client.destroy();
    for (const fail of this.running) fail(error);
  }

  /**
   * Starts a command, unless the shell test `precondition` fails. `began` resolves when it starts, and never if it does
   * not. What the account's start-up files print before that is dropped.
   */
  start(command: string, signal: AbortSignal, precondition = 'true'): Command & { began: Promise<unknown> } {
    const marker = randomUUID();
    const line = `${precondition} || exit ${PRECONDITION_FAILED}; echo ${marker}; echo ${marker} >&2; ${command}`;
    const stdin = new PassThrough();
    const stdout = dropUntilMarker(Buffer.from(`${marker}\n`));
    const began = new Promise((resolve) => stdout.once('marker', resolve));
    const pauses = [...REOPEN_MS];
    let channel: ClientChannel | undefined;

    const exit = new Promise<Exit>((resolve, reject) => {
      const settle = (): void => {
        this.running.delete(fail);
        signal.removeEventListener('abort', abort);
      };
      const fail = (error: Error): void => {
        settle();
        reject(error);
        channel?.unpipe(stdout).resume().close();
        stdin.destroy();
        stdout.end();
      };
      const abort = (): void => fail(new Unreachable('The machine did not answer in time.'));
      this.running.add(fail);
      signal.addEventListener('abort', abort);
      if (signal.aborted) return abort();

      const onOpened = (error: Error | undefined, stream: ClientChannel): void => {
        if (error) {
          // sshd counts a session for a moment after its close. If it keeps refusing, it is counting abandoned ones.
          const pauseMs = 'reason' in error ? pauses.shift() : undefined;
          if (pauseMs) setTimeout(open, pauseMs);
          else this.close(new Unreachable(`The machine refused an SSH session: ${error.message}`));
          return;
        }
        channel = stream.on('error', fail);
        const failedMeanwhile = !this.running.has(fail);
        if (failedMeanwhile) {
          stream.resume().close();
          return;
        }
        let stderr = '';
        stream.stderr.setEncoding('utf8').on('data', (text: string) => {
          stderr = (stderr + text).slice(-STDERR_KEPT);
        });
        stream.on('close', (code: unknown) => {
          if (typeof code !== 'number') return fail(new Unreachable('The command was cut off before it ended.'));
          settle();
          resolve({ code, stderr: stderr.split(marker).pop()?.trim() ?? '' });
          stdin.destroy();
        });
        stdin.pipe(stream).pipe(stdout);
      };
      const open = (): void => {
        try {
          if (this.running.has(fail)) this.client.exec(line, onOpened);
        } catch {
          // ssh2 throws if the socket has gone.
          this.close();
        }
      };
      open();
    });
    // The caller may still be busy with the streams when this rejects, which must not count as unhandled.
    exit.catch(() => {});
    return { stdin, stdout, exit, began };
  }

  private connect({ host, port, user, privateKey, hostKeys }: Login): Promise<void> {
    return new Promise((resolve, reject) => {
      let mismatch: Error | undefined;
      const fail = (cause?: Error & { level?: string }): void => {
        const lacksPinnedType = hostKeys && cause?.message.includes('no matching host key');
        if (lacksPinnedType) mismatch = hostKeyChanged(host, port, 'another type');
        const failure =
          cause?.level === 'client-authentication'
            ? new LoginRefused(`${host}:${port} refuses the service's SSH key. Was ~/.ssh/authorized_keys changed?`)
            : new Unreachable(`SSH to ${host}:${port} failed: ${cause?.message ?? 'closed'}.`);
        const error = mismatch ?? failure;
        reject(error);
        this.close(error);
      };
      // `error` can fire more than once, so its listener stays.
      this.client.on('error', fail).on('close', fail).on('ready', resolve);
      this.client.connect({
        host,
        port,
        username: user,
        privateKey,
        readyTimeout: HANDSHAKE_MS,
        keepaliveInterval: KEEPALIVE_MS,
        keepaliveCountMax: 2,
        // A host with several keys would otherwise show the one that it prefers.
        algorithms: hostKeys ? { serverHostKey: [...new Set(hostKeys.flatMap(signatureAlgorithms))] } : undefined,
        // Synchronous on purpose: ssh2 takes a promise for a yes.
        hostVerifier: (blob: Buffer): boolean => {
          this.hostKey = blobToKey(blob);
          const isAccepted = hostKeys === null || hostKeys.includes(this.hostKey);
          if (!isAccepted) mismatch = hostKeyChanged(host, port, fingerprint(this.hostKey));
          return !mismatch;
        },
      });
      this.client.setNoDelay(true);
    });
  }
}

const hostKeyChanged = (host: string, port: number, shown: string): Error =>
  new HostKeyChanged(`The host key of ${host}:${port} has changed (it shows ${shown}), so nothing was sent to it.`);

const signatureAlgorithms = (key: string): ServerHostKeyAlgorithm[] =>
  readKeyType(key) === 'ssh-rsa' ? ['rsa-sha2-512', 'rsa-sha2-256'] : [readKeyType(key) as ServerHostKeyAlgorithm];

/** Passes on only what follows `marker`, and emits `marker` when it has come. */
function dropUntilMarker(marker: Buffer): Transform {
  let found = false;
  // The marker may be split between two chunks.
  let tail = Buffer.alloc(0);
  return new Transform({
    highWaterMark: STDOUT_BUFFER_BYTES,
    transform(chunk: Buffer, _encoding, done) {
      if (found) return done(null, chunk);
      const bytes = Buffer.concat([tail, chunk]);
      const at = bytes.indexOf(marker);
      if (at < 0) {
        tail = bytes.subarray(-marker.length);
        return done();
      }
      found = true;
      this.emit('marker');
      const rest = bytes.subarray(at + marker.length);
      done(null, rest.length > 0 ? rest : undefined);
    },
  });
}

export interface RunOptions {
  stdin?: string;
  timeoutMs?: number;
  maxBytes?: number;
  /** As for `Connection.start`. */
  precondition?: string;
}

/** Runs a command to its end, within a deadline and a bound on its output. */
export async function runCommand(
  connection: Connection,
  command: string,
  { stdin, timeoutMs = DEFAULT_TIMEOUT_MS, maxBytes = DEFAULT_MAX_BYTES, precondition }: RunOptions = {},
): Promise<Exit & { stdout: Buffer }> {
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), timeoutMs);
  try {
    const started = connection.start(command, stop.signal, precondition);
    started.stdin.end(stdin);
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of started.stdout as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (size > maxBytes) throw new Error('The machine answered with more than was asked for.');
      chunks.push(chunk);
    }
    return { ...(await started.exit), stdout: Buffer.concat(chunks) };
  } finally {
    clearTimeout(timer);
    stop.abort();
  }
}
