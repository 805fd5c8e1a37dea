import assert from 'node:assert';
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { Connection, runCommand } from '../../machine/ssh/connection';
import { Keys } from '../../machine/ssh/keys';
import type { Service } from './service';

/** The two baselines: a fresh ssh, and bare Temporal with one pooled SSH launch. */

const BUNDLE = join(__dirname, '../../.tools/floor-bundle.js');

export async function bundleFloor() {
  const workflowsPath = join(__dirname, 'floor-workflows.ts');
  writeFileSync(BUNDLE, (await bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger('ERROR') })).code);
}

export async function startFloorWorker(address: string) {
  const worker = spawn(process.execPath, [join(__dirname, 'floor-worker.js'), address, BUNDLE], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  await once(worker.stdout, 'data');
  return () => worker.kill('SIGKILL') && once(worker, 'exit');
}

/** The system's client, with its own defaults and only the options that let it in. */
export function freshSsh({ agent }: Service, { ssh }) {
  const line = `exec ${agent.fill(ssh.command, ssh)} true`;
  return async () => assert.equal((await once(spawn('sh', ['-c', line], { stdio: 'ignore' }), 'exit'))[0], 0);
}

/** For each machine, a bare workflow on the service's own Temporal server and an open SSH connection. */
export async function startFloor(service: Service, machines) {
  const { workflow } = service.temporal;
  service.undo.push(await startFloorWorker(service.connection.temporal_address));
  const keys = new Keys(readFileSync(join(service.dataDir, 'master.key'), 'utf8').trim());
  return Promise.all(
    machines.map(async ({ sandbox_uid, ssh }) => {
      const parent = await workflow.start('parent', { workflowId: randomUUID(), taskQueue: 'floor' });
      const privateKey = keys.service(sandbox_uid).privateKey();
      const link = await Connection.open({ ...ssh, privateKey, hostKeys: [ssh.host_public_key] });
      service.undo.push(() => link.close());
      return {
        query: () => parent.query('view'),
        async job() {
          const id = randomUUID();
          await parent.executeUpdate('run', { args: [id] });
          await workflow.getHandle(id).result();
          const launch = `setsid -w sh -c 'bash -c true; echo $? >/tmp/exit' </dev/null >/dev/null 2>&1`;
          assert.equal((await runCommand(link, launch)).code, 0);
        },
      };
    }),
  );
}
