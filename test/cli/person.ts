import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { quoteWords } from '../../machine/shell';
import { until } from '../support/until';
import { MAIN } from '../support/world';

/** Someone who types the built command, in a folder of their own. The paths hold what ssh and rsync would misread. */
export class Person {
  readonly dir: string;
  readonly env: Record<string, string>;

  constructor(
    parent: string,
    connection?: { url: string; api_key: string; admin_key: string; project_id: string },
    homePrefix = `it's 100%d "mine" `,
  ) {
    const home = mkdtempSync(join(parent, homePrefix));
    this.dir = join(home, 'project');
    this.env = { PATH: process.env.PATH, HOME: home, MERV_DATA_DIR: home };
    mkdirSync(this.dir);
    if (connection) writeFileSync(join(home, 'connection.json'), JSON.stringify(connection));
  }

  /** With `columns` it runs on a real terminal of that width, and all that it prints is in `stdout`. */
  start(args: string[], { env = {}, columns = 0 } = {}) {
    const command = [process.execPath, MAIN, ...args];
    const [program, ...rest] = columns
      ? ['script', '-qec', `stty cols ${columns} rows 40; exec ${quoteWords(command)}`, '/dev/null']
      : command;
    const child = spawn(program, rest, { cwd: this.dir, env: { ...this.env, ...env } });
    const seen = { stdout: '', stderr: '' };
    for (const stream of ['stdout', 'stderr']) {
      child[stream].setEncoding('utf8').on('data', (text) => {
        seen[stream] += text;
      });
    }
    return {
      child,
      done: once(child, 'close').then(([code]) => ({ code, ...seen })),
      sees: (text: string) => until(() => expect(seen.stdout + seen.stderr).toContain(text)),
    };
  }

  /** A line with no quoting, and then any words that need it. */
  type(line: string, ...more: string[]) {
    return this.pipe('', line, ...more);
  }

  pipe(input: string, line: string, ...more: string[]) {
    const { child, done } = this.start([...line.split(' '), ...more]);
    child.stdin.end(input);
    return done;
  }

  /** The standard output of a command that must succeed. */
  async ok(line: string, ...more: string[]) {
    const result = await this.type(line, ...more);
    if (result.code !== 0) throw new Error(`${line}: ${JSON.stringify(result)}`);
    return result.stdout;
  }

  /** The one line of a command that must fail. */
  async refused(line: string, ...more: string[]) {
    const result = await this.type(line, ...more);
    expect(result).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(/^merv-sandboxes: .*\n$/) });
    return result.stderr;
  }

  write(files: Record<string, string>) {
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(this.dir, path)), { recursive: true });
      writeFileSync(join(this.dir, path), text, { mode: path.endsWith('.sh') ? 0o755 : 0o644 });
    }
  }

  read(path: string) {
    return readFileSync(join(this.dir, path), 'utf8');
  }
}
