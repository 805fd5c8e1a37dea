import { join } from 'node:path';
import { Worker } from '@temporalio/worker';

export const workflowBundle = { codePath: join(__dirname, '../../dist/workflow-bundle.js') };

/** Takes `{workflowId, history}` items, and names each that the built workflows cannot replay. */
export async function failedReplays(histories) {
  const failures = [];
  for await (const { workflowId, error } of Worker.runReplayHistories({ workflowBundle }, histories))
    if (error) failures.push(`${workflowId} does not replay: ${error.message}`);
  return failures;
}
