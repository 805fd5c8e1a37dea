import assert from 'node:assert';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { Agent as HttpAgent, request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { removeHost } from '../../providers/local/host';
import { temporalClient } from '../../temporal/connect';
import { Agent, Caller } from '../support/agent';
import { freePort } from '../support/ports';
import { MAIN } from '../support/world';

const keptAlive = new HttpAgent({ keepAlive: true });

/** Checks no schema, and uses Node's cheapest client, since it shares two cores with what it measures. */
class LightAgent extends Agent {
  async post(tool: string, input = {}) {
    const headers = { authorization: `Bearer ${this.key}` };
    const call = request(`${this.url}/v1/tools/${tool}`, { method: 'POST', headers, agent: keptAlive });
    const [response] = await once(call.end(JSON.stringify(input)), 'response');
    return { status: response.statusCode, body: await json(response), retryAfter: response.headers['retry-after'] };
  }
}

/** `merv-sandboxes dev` as users run it, in a data folder of its own. */
export class Service {
  readonly dir = mkdtempSync(join(tmpdir(), 'merv-bench-'));
  readonly dataDir = join(this.dir, 'data');
  /** Run in reverse before the service stops. */
  readonly undo = [];
  process;
  connection;
  temporal;
  agent: Agent;

  /** Gives the milliseconds until `/readyz`. */
  async start(variables = {}) {
    const url = `http://127.0.0.1:${await freePort()}`;
    const env = { PATH: process.env.PATH, HOME: this.dir, MERV_DATA_DIR: this.dataDir, MERV_PORT: new URL(url).port };
    const [log, file] = [openSync(join(this.dir, 'service.log'), 'a'), join(this.dataDir, 'connection.json')];
    rmSync(file, { force: true });
    const began = performance.now();
    this.process = spawn(process.execPath, [MAIN, 'dev'], {
      env: { ...env, ...variables },
      stdio: ['ignore', log, log],
    });
    const isReady = () =>
      fetch(`${url}/readyz`).then(
        ({ ok }) => ok,
        () => false,
      );
    while (!(await isReady())) {
      assert(this.process.exitCode === null, readFileSync(join(this.dir, 'service.log'), 'utf8'));
      await sleep(25);
    }
    const ms = performance.now() - began;
    while (!existsSync(file)) await sleep(25);
    this.connection = JSON.parse(readFileSync(file, 'utf8'));
    const { admin_key, api_key, project_id, temporal_address: address } = this.connection;
    this.temporal = temporalClient({ connectionOptions: { address }, namespace: 'default' });
    this.agent = new LightAgent({ url, dir: this.dir, adminKey: admin_key }, api_key, project_id);
    await this.agent.operator.call('project.update', { max_sandboxes: 2000 });
    return ms;
  }

  /** A second project, with `local` enabled. */
  async otherAgent() {
    const { url, admin_key: adminKey } = this.connection;
    const { api_key, project_id } = await new Caller(url, adminKey).call('project.create', { name: 'other' });
    const agent = new LightAgent({ url, dir: this.dir, adminKey }, api_key, project_id);
    await agent.operator.call('provider.configure', { provider: 'local', enabled: true });
    return agent;
  }

  rent(count: number, input = {}) {
    const limit = pLimit(4);
    return Promise.all(
      Array.from({ length: count }, () => limit(() => this.agent.rent({ time_limit: 7200, ...input }))),
    );
  }

  /** One round trip. It is answered before its workflow closes, which `settle` waits for. */
  async runTrue(sandbox_uid: string) {
    const job = await this.agent.call('sandbox.run', { sandbox_uid, command: 'true', wait_seconds: 30 });
    assert.equal(job.state, 'succeeded');
    const settle = async () => {
      await this.temporal.workflow.getHandle(job.job_id).result();
      await this.agent.call('sandbox.get', { sandbox_uid });
    };
    return { job, settle };
  }

  /** Of the gateway and the worker, which share a process, or of `pid`. */
  memoryMB(pid = this.process.pid) {
    return (Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024) / 1e6;
  }

  cpuSeconds(pid = this.process.pid) {
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').pop().split(' ');
    return (Number(fields[11]) + Number(fields[12])) / Number(execFileSync('getconf', ['CLK_TCK']));
  }

  temporalPid() {
    const children = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
    const isTemporal = (pid) => readFileSync(`/proc/${pid}/comm`, 'utf8') === 'temporal\n';
    return Number(children(this.process.pid).flatMap(children).find(isTemporal));
  }

  private async readTemporalMetrics() {
    const [, port] = /Metrics:.*:(\d+)\/metrics/.exec(readFileSync(join(this.dataDir, 'temporal.log'), 'utf8'));
    return (await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()).split('\n');
  }

  /** All calls in our namespace so far, but for the workers' long polls, which go on with or without leases. */
  async countTemporalCalls() {
    const isOurs = (line: string) => /^service_requests\{.*namespace="default".*service_name="frontend"/.test(line);
    const lines = (await this.readTemporalMetrics()).filter(
      (line) => isOurs(line) && !line.includes('operation="Poll'),
    );
    assert(lines.length > 0, 'Temporal has no metric of its requests.');
    return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }

  /** The server's own count of requests that it turned away for a rate limit or a busy workflow. */
  async throttled() {
    const lines = (await this.readTemporalMetrics()).filter((line) =>
      /^(service|persistence)_errors_resource_exhausted/.test(line),
    );
    const causes = lines.map((line) => {
      const [, operation, cause, count] =
        /operation="(\w+)".*resource_exhausted_cause="(\w+)".* (\S+)$/.exec(line) ?? [];
      return count ? `${count} ${operation} (${cause})` : line;
    });
    return causes.join(', ') || '0';
  }

  async stop() {
    await this.temporal?.connection.close();
    if (this.process?.kill('SIGTERM')) await once(this.process, 'exit');
    this.process = this.temporal = undefined;
  }

  async remove() {
    for (const step of this.undo.splice(0).reverse()) await step();
    await this.stop();
    const machines = join(this.dataDir, 'machines');
    const limit = pLimit(8);
    if (existsSync(machines))
      await Promise.all(readdirSync(machines).map((name) => limit(removeHost, join(machines, name))));
    rmSync(this.dir, { recursive: true, force: true });
  }
}
