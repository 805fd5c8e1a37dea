import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Person } from '../cli/person';
import { fakes } from '../fakes';
import { outcome } from '../support/story';
import { until } from '../support/until';
import { startWorld, type World } from '../support/world';
import { type Docker, LOGIN, startDaemon } from './docker';

const REFUSES_TO_RUN = `#!/bin/sh
case $1 in info) echo version=1 ;; run) echo 'could not select device driver'; exit 125 ;; esac`;

/** Through the gateway, on a fake cloud whose machines have a real Docker. */
export function describeStories({ publicImage, privateImage }) {
  const cloud = fakes.lambda_labs();
  let world: World;

  const daemons = new Map<string, Promise<Docker>>();
  const { instance_type } = cloud.offer;
  /** The machine with this number has a Docker that starts no container. */
  let brokenMachine: number;

  /** Each machine gets its Docker before the cloud shows it as running. */
  async function startDaemons() {
    for (const { booted, dir } of cloud.live().filter((machine) => machine.booted)) {
      const isBroken = daemons.size === brokenMachine;
      const start = async () => {
        const docker = await startDaemon(dir);
        if (isBroken) writeFileSync(join(dir, 'disk/lib/bin/docker'), REFUSES_TO_RUN);
        return docker;
      };
      if (!daemons.has(dir)) daemons.set(dir, booted.then(start));
      await daemons.get(dir);
    }
  }

  async function newProject() {
    const agent = await world.agent({ cloud });
    await agent.operator.call('secret.set', { name: 'REGISTRY', value: LOGIN });
    return agent;
  }

  async function rent(more = {}) {
    const agent = await newProject();
    const { sandbox_uid } = await agent.rent({ instance_type, ...more });
    const { dir } = cloud.machines.find(({ name }) => name.includes(sandbox_uid.slice('sbx_'.length)));
    return { agent, sandbox_uid, docker: await daemons.get(dir), file: (name) => join(dir, 'disk/workspace', name) };
  }

  const awaitTask = (agent, task_id: string) =>
    until(async () => {
      const now = await agent.call('task.get', { task_id, wait_seconds: 30 });
      return now.finished_at !== null && now;
    }, 200_000);

  describe('through the service', () => {
    beforeAll(async () => {
      await (await cloud.start()).reset();
      Object.assign(cloud, { realMachines: true, beforeCall: startDaemons });
      world = await startWorld({ clouds: [cloud] });
    });

    afterAll(async () => {
      await world?.stop();
      await cloud.stop();
    });

    test("a job runs in its lease's private image, keeps its outputs, and the login is written nowhere", async () => {
      const { agent, sandbox_uid } = await rent({ image: privateImage(), registry_secret: 'REGISTRY' });
      const job = await agent.run(sandbox_uid, 'mkdir out; echo $EDITION | tee out/result', { outputs: 'out' });
      expect(job).toMatchObject({ state: 'succeeded', image: privateImage(), artifact_id: expect.any(String) });
      expect(await agent.log(job.job_id)).toBe('first\n');
      expect(await agent.call('artifact.get', { artifact_id: job.artifact_id })).toMatchObject({ file_count: 1 });

      const missing = await agent.run(sandbox_uid, 'true', { image: `${publicImage()}:nope` });
      expect(outcome(missing)).toEqual(['failed', 'finished', 1, 'launch_failed']);
      expect(missing.stderr_tail).toMatch('manifest unknown');
      expect(missing.hint).toContain('image: "none"');
      const outside = await agent.run(sandbox_uid, 'test -z "$EDITION" && rm -r out', { image: 'none' });
      expect(outside).toMatchObject({ state: 'succeeded', image: null });
      expect((await world.histories()) + world.logs()).not.toMatch('MARKER-pass');
    });

    test('a task runs its setup and its trials in the image, and a retry finds its checkpoint', async () => {
      const agent = await newProject();
      const { task_id } = await agent.call('task.submit', {
        ...{ instance_type, image: privateImage(), registry_secret: 'REGISTRY' },
        ...{ matrix: { N: [1, 2] }, trials_per_machine: 2, retries: 1 },
        setup: 'echo $EDITION >~/installed',
        command: `cd $MERV_OUTPUT_DIR; [ -e checkpoint ] || { echo $N >checkpoint; exit 1; }
          printf '{"n": %s, "setup": "%s"}' $(cat checkpoint ~/installed) >metrics.json`,
      });
      expect(await awaitTask(agent, task_id)).toMatchObject({
        state: 'succeeded',
        trials: [1, 2].map((n) => ({ attempts: 2, metrics: { n, setup: 'first' } })),
      });
    }, 300_000);

    test('a task whose image cannot be pulled stops before any trial, and says why', async () => {
      const agent = await newProject();
      const request = { instance_type, image: `${publicImage()}:nope`, matrix: { N: [1, 2] }, command: 'true' };
      expect(await awaitTask(agent, (await agent.call('task.submit', request)).task_id)).toMatchObject({
        reason: 'setup_failed',
        trials: [{ attempts: 0 }, { attempts: 0 }],
        failures: [{ stderr_tail: expect.stringContaining('manifest unknown') }],
      });
    }, 300_000);

    test('a task replaces a machine that cannot start an image which another has run', async () => {
      const agent = await newProject();
      const { task_id } = await agent.call('task.submit', {
        ...{ instance_type, image: publicImage() },
        command: '[ $MERV_ATTEMPT = 2 ] || { echo ready; sleep 600; }',
      });
      const trial = await until(async () => {
        const [first] = (await agent.call('task.get', { task_id })).trials;
        return first.job_id !== null && (await agent.log(first.job_id)) === 'ready\n' && first;
      });
      brokenMachine = daemons.size;
      const { sandbox_uid } = await agent.call('sandbox.job', { job_id: trial.job_id });
      await agent.operator.call('sandbox.terminate', { sandbox_uid });
      expect(await awaitTask(agent, task_id)).toMatchObject({ state: 'succeeded', trials: [{ attempts: 2 }] });
      const { sandboxes } = await agent.call('sandbox.list');
      expect(sandboxes.map(({ end_reason }) => end_reason)).toEqual(['released', 'provision_failed', 'operator']);
    }, 300_000);

    test('run and submit take --image, rent a machine and run in the image', async () => {
      const agent = await newProject();
      const connection = { url: world.url, api_key: agent.key, admin_key: world.adminKey, project_id: agent.projectId };
      const flags = `--type ${instance_type} --image ${privateImage()} --registry-secret REGISTRY`;
      const person = new Person(world.dir, connection);
      const result = await person.type(`run ${flags} --`, 'echo $EDITION; exit 3');
      expect(result).toMatchObject({ code: 3, stdout: 'first\n' });
      expect(await person.type(`submit ${flags} --`, 'test $EDITION = first')).toMatchObject({ code: 0 });
      const outside = await person.type(`run --type ${instance_type} --image none --`, 'test -z "$EDITION"');
      expect(outside).toMatchObject({ code: 0 });
    });

    test("a job's usage counts what runs in its container", async () => {
      const { agent, sandbox_uid } = await rent({ image: publicImage() });
      const command = 'held=$(yes | head -c 50000000); sleep 600; :';
      const { job_id } = await agent.call('sandbox.run', { sandbox_uid, command });
      await until(async () =>
        expect((await agent.call('sandbox.job', { job_id })).usage.peak_memory).toBeGreaterThan(45),
      );
    });

    test('a timeout holds while the service is off', async () => {
      const { agent, sandbox_uid, docker, file } = await rent();
      const command = `trap 'touch stopped; exit 0' TERM; touch begun; sleep 600 & wait`;
      await agent.run(sandbox_uid, 'true', { image: publicImage() });
      const job = await agent.call('sandbox.run', { sandbox_uid, command, image: publicImage(), timeout_seconds: 20 });
      await until(() => existsSync(file('begun')));
      await world.kill('worker', 'gateway');
      await until(async () => existsSync(file('stopped')) && (await docker('ps', '--all', '--quiet')) === '');
      await world.start('worker', 'gateway');
      expect(outcome(await agent.awaitEnd(job))).toEqual(['timed_out', 'finished', 124, 'timeout']);
    });
  });
}
