import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { startTemporal } from '../../cli/service/temporal-server';
import { isClosing } from '../../temporal/connect';
import { freePort } from '../support/ports';
import { until } from '../support/until';

const COMPLETE_WORKFLOW = 4;

const dir = mkdtempSync(join(tmpdir(), 'merv-closing-'));
let server;
let connection;

beforeAll(async () => {
  server = await startTemporal(dir, { grpc: await freePort(), ui: await freePort() });
  await server.ready;
  // Without the SDK's retries, so that the refusal is seen.
  connection = await Connection.connect({ address: server.address, interceptors: [] });
});

afterAll(async () => {
  await connection?.close();
  await server?.stop(0);
  rmSync(dir, { recursive: true });
});

test("Temporal's refusal of a message to a closing run is recognised", async () => {
  const { workflow, workflowService } = new Client({ connection });
  const namespace = 'default';
  const handle = await until(() =>
    workflow.start('any', { workflowId: 'closing', taskQueue: 'by-hand', workflowTaskTimeout: '100s' }),
  );
  const takeTask = () =>
    connection.withDeadline(Date.now() + 60_000, () =>
      workflowService.pollWorkflowTaskQueue({ namespace, taskQueue: { name: 'by-hand' } }),
    );

  // A run is closing from its first attempt to end, which a message that has just arrived makes fail.
  const { taskToken } = await takeTask();
  await handle.signal('just in time');
  const commands = [{ commandType: COMPLETE_WORKFLOW, completeWorkflowExecutionCommandAttributes: {} }];
  const failure = await workflowService
    .respondWorkflowTaskCompleted({ namespace, taskToken, commands })
    .catch((error) => error);
  await takeTask();
  const refusal = await handle.signal('too late').catch((error) => error.cause);

  expect([failure, refusal].map(isClosing)).toEqual([false, true]);
});
