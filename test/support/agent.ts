import assert from 'node:assert';
import { execFile, execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findTool } from '../../api/dispatch';
import { quote } from '../../machine/shell';

/** Runs a line as a caller would, and never throws. */
export function sh(line: string, options = {}): Promise<{ code: number; stdout: string; stderr: string }> {
  return new Promise((resolve) => {
    const all = { env: process.env, maxBuffer: 2 ** 28, ...options };
    const child = execFile('sh', ['-c', line], all, (error, stdout, stderr) =>
      resolve({ code: error ? Number(error.code) : 0, stdout, stderr }),
    );
    child.stdin.end();
  });
}

/** The URLs of gateways that run an earlier release, whose replies cannot be held to today's schemas. */
export const olderGateways = new Set<string>();

/** A key and its gateway. Every reply is checked against its tool's published schema. */
export class Caller {
  constructor(
    readonly url: string,
    readonly key: string,
    private readonly defaults = {},
  ) {}

  async post(tool: string, input = {}) {
    const response = await fetch(`${this.url}/v1/tools/${tool}`, {
      method: 'POST',
      headers: { authorization: `Bearer ${this.key}` },
      body: JSON.stringify({ ...this.defaults, ...input }),
    });
    const body = JSON.parse(await response.text());
    if (response.ok && !olderGateways.has(this.url)) assert.deepEqual(findTool(tool).output.parse(body), body);
    return { status: response.status, body };
  }

  async call(tool: string, input = {}) {
    const { status, body } = await this.post(tool, input);
    assert.equal(status, 200, `${tool}: ${JSON.stringify(body)}`);
    return body;
  }

  /** The error that a call must give: `{code, message, details, status}`. */
  async refused(tool: string, input = {}) {
    const { status, body } = await this.post(tool, input);
    assert.notEqual(status, 200, `${tool} was not refused: ${JSON.stringify(body)}`);
    return { ...body.error, status };
  }

  follow({ next }) {
    return this.call(next.tool, next.arguments);
  }
}

/** An agent with a project and an SSH key of its own. Its folder's name has a space, as users' folders do. */
export class Agent extends Caller {
  readonly dir: string;
  readonly keyPath: string;
  readonly publicKey: string;
  /** The admin key, acting on this project. */
  readonly operator: Caller;

  constructor(
    world: { url: string; dir: string; adminKey: string },
    key: string,
    readonly projectId: string,
  ) {
    super(world.url, key);
    this.operator = new Caller(world.url, world.adminKey, { project_id: projectId });
    this.dir = mkdtempSync(join(world.dir, 'an agent '));
    this.keyPath = join(this.dir, 'key');
    execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', this.keyPath], { env: process.env });
    this.publicKey = readFileSync(`${this.keyPath}.pub`, 'utf8');
  }

  request(input = {}) {
    return this.call('sandbox.request', { public_key: this.publicKey, instance_type: 'local', ...input });
  }

  /** The facts of a running machine. */
  async rent(input = {}) {
    return this.waitFor((await this.request(input)).sandbox_uid, 'running');
  }

  async waitFor(sandbox_uid: string, status: 'running' | 'terminated') {
    for (const deadline = Date.now() + 110_000; ; ) {
      const facts = await this.call('sandbox.get', { sandbox_uid, wait_seconds: 30 });
      if (facts.status === status) return facts;
      assert(facts.status !== 'terminated' && Date.now() < deadline, `Not ${status}: ${JSON.stringify(facts)}`);
      if (facts.status === 'running') await new Promise((resolve) => setTimeout(resolve, 200));
    }
  }

  /** The terminal job, with its tails if it ended within the first wait. */
  async run(sandbox_uid: string, command: string, more = {}) {
    return this.awaitEnd(await this.call('sandbox.run', { sandbox_uid, command, wait_seconds: 30, ...more }));
  }

  async awaitEnd(first) {
    let job = first;
    for (let tries = 0; job.status === 'running'; tries++) {
      assert(tries < 4, `It did not end: ${JSON.stringify(job)}`);
      job = await this.call('sandbox.job', { job_id: job.job_id, wait_seconds: 30 });
    }
    return job;
  }

  async log(job_id: string, stream = 'stdout') {
    return (await this.call('sandbox.job', { job_id, stream, tail: 2 ** 20 })).output.text;
  }

  /** Both steps. Gives the terminated machine. */
  async release(sandbox_uid: string) {
    await this.call('sandbox.release', { sandbox_uid });
    await this.call('sandbox.release', { sandbox_uid, confirm_retained: true });
    return this.waitFor(sandbox_uid, 'terminated');
  }

  /** A reply's command, with its placeholders replaced as plain text. */
  fill(command: string, ssh, destination = '') {
    const folder = mkdtempSync(join(this.dir, 'login '));
    const files = {
      '<key_path>': this.keyPath,
      '<certificate_path>': join(folder, 'certificate'),
      '<known_hosts_path>': join(folder, 'hosts'),
      '<local-destination>': destination,
    };
    writeFileSync(files['<certificate_path>'], ssh.certificate);
    writeFileSync(files['<known_hosts_path>'], ssh.known_hosts);
    return Object.entries(files).reduce(
      (line, [placeholder, path]) => line.replaceAll(placeholder, () => path),
      command,
    );
  }

  /** With the stock ssh. */
  ssh({ ssh }, command: string) {
    return sh(`${this.fill(ssh.command, ssh).replace('ssh ', 'ssh -o BatchMode=yes ')} ${quote(command)}`);
  }

  /** Runs the returned rsync command. Gives the reply, and the `folder` into which it copied. */
  async pull(input) {
    const reply = await this.call('sandbox.pull_outputs', input);
    const folder = mkdtempSync(join(this.dir, 'pulled '));
    const { code, stderr } = await sh(this.fill(reply.command, reply.ssh, folder));
    assert.equal(code, 0, stderr);
    return { ...reply, folder };
  }
}
