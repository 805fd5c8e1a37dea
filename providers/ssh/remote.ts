import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { errorMessage } from '../../contract/errors';
import { quoteWords } from '../../machine/shell';
import { Connection, HostKeyChanged, LoginRefused, runCommand } from '../../machine/ssh/connection';
import { ProviderError } from '../provider';
import type { Host } from './config';

const SCRIPT_TIMEOUT_MS = 40_000;
const MOST_OUTPUT_BYTES = 64 * 1024;
const PEBIBYTE_IN_KIB = 2 ** 40;

/** Nothing was sent to the host. */
export class NotReached extends ProviderError {}

/** What `host.sh` printed: lines of a name and a value. */
export class HostReport {
  private readonly lines: string[];

  constructor(output: string) {
    this.lines = output.split('\n');
  }

  all(name: string): string[] {
    return this.lines.filter((line) => line.startsWith(`${name} `)).map((line) => line.slice(name.length + 1));
  }

  first(name: string): string | undefined {
    return this.all(name)[0];
  }
}

/** Runs `host.sh` as the owner, on a host that showed its pinned key. */
export async function runHostScript(host: Host, privateKey: string, args: string[]): Promise<HostReport> {
  const login = { ...host, privateKey, hostKeys: [host.host_public_key] };
  const connection = await Connection.open(login).catch((error: unknown) => {
    if (error instanceof LoginRefused) {
      throw new NotReached('denied', `${host.name} does not accept private_key for the user ${host.user}.`);
    }
    if (error instanceof HostKeyChanged) {
      throw new NotReached('denied', `${host.name} does not match its host_public_key. ${error.message}`);
    }
    throw new NotReached('unavailable', `${host.name} cannot be reached. ${errorMessage(error)}`);
  });
  try {
    // A shell reads the braces to their end before it runs them, so a script that is cut short does nothing.
    const stdin = `{\n${readFileSync(join(__dirname, 'host.sh'), 'utf8')}} </dev/null`;
    const options = { stdin, timeoutMs: SCRIPT_TIMEOUT_MS, maxBytes: MOST_OUTPUT_BYTES };
    const { code, stdout, stderr } = await runCommand(connection, `exec sh -s ${quoteWords(args)}`, options);
    if (code !== 0) throw new Error(stderr.slice(-250) || `exit ${code}`);
    return new HostReport(stdout.toString());
  } catch (error) {
    throw new ProviderError('unavailable', `${host.name}: ${errorMessage(error)}`);
  } finally {
    connection.close();
  }
}

/**
 * A lease's name, and the number that marks its processes. The mark is a memory limit in KiB, made from the name, and
 * far too high to limit anything.
 */
export function leaseArguments(name: string): string[] {
  if (!/^merv-[a-z0-9-]+$/.test(name)) throw new ProviderError('invalid', `"${name}" is not a machine's name.`);
  const hashOfName = createHash('sha256').update(name).digest().readUIntBE(0, 6);
  return [name, String(PEBIBYTE_IN_KIB + hashOfName)];
}
