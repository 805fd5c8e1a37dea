import { randomUUID } from 'node:crypto';
import { PatientClient } from '../client/patient-client';
import { shortList } from '../output/format';
import { note, setInterruptMessage } from '../output/terminal';
import { type FollowFlags, followOrDetach } from '../tasks/follow';
import { findTask } from '../tasks/names';

export async function resume(name: string, flags: FollowFlags & { budget?: number; detach?: boolean }): Promise<void> {
  const client = new PatientClient();
  const { task_id } = await findTask(client, name);
  setInterruptMessage(`${task_id} may have been resumed. \`merv-sandboxes tasks\` shows it.`);
  const request = { task_id, trials: flags.trial, budget_usd: flags.budget, idempotency_key: randomUUID() };
  const task = await client.call('task.resume', request);
  if (task.afresh)
    note(
      `Warning: these trials start afresh, because their checkpoints have expired: ${shortList(task.afresh.map(String))}`,
    );
  await followOrDetach(client, task, flags);
}
