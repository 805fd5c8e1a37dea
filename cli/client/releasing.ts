import type { ToolOutput } from '../../api/client';
import type { Snapshot } from '../../contract/lease';
import { formatBytes, formatUsd } from '../output/format';
import { describeMachineEnd, describeRescue } from '../output/outcomes';
import { note, setInterruptMessage } from '../output/terminal';
import { describeLack } from './artifacts';
import type { Target } from './names';
import type { PatientClient } from './patient-client';
import { awaitTerminated } from './waiting';

type ReleaseReply = ToolOutput<'sandbox.release'>;
/** What a release would stop and destroy. */
export type Checklist = NonNullable<ReleaseReply['checklist']>[number];

/**
 * Releases a machine if `approves` accepts its checklist, and gives null if it does not. It can be asked more than
 * once, because a job that starts meanwhile makes the service send a new checklist.
 */
export async function releaseMachine(
  client: PatientClient,
  { sandbox_uid, experiment_id }: Target,
  approves: (checklist: Checklist) => boolean | Promise<boolean>,
  { rescue }: { rescue?: boolean } = {},
): Promise<ReleaseReply | null> {
  let reply = await client.call('sandbox.release', { sandbox_uid, experiment_id, rescue });
  while (reply.status === 'confirmation_required') {
    for (const checklist of reply.checklist ?? []) {
      if (!(await approves(checklist))) return null;
    }
    reply = await client.call('sandbox.release', { sandbox_uid, experiment_id, rescue, confirm_retained: true });
  }
  if (reply.status === 'detached')
    note(`${sandbox_uid} goes on, because another experiment uses it. Yours was detached.`);
  return reply;
}

/** Waits until the machine is gone, and then tells what it cost and what was and was not kept. */
export async function awaitDeletion(
  client: PatientClient,
  target: Target,
  interruptMessage = `The service goes on deleting ${target.sandbox_uid}.`,
): Promise<Snapshot> {
  setInterruptMessage(`${interruptMessage} \`merv-sandboxes ls\` shows it until it is gone.`);
  const machine = await awaitTerminated(client, target);
  const { sandbox_uid, retain, retain_error, retained_artifact_id, rescued_artifact_id } = machine;
  const fate = machine.written_off ? 'was written off, and its cloud did not confirm the deletion' : 'is deleted';
  const why = machine.end_reason === 'released' ? '' : ` (${describeMachineEnd(machine)})`;
  note(`${sandbox_uid} ${fate}${why}. Cost: ${formatUsd(machine.cost_usd)}`);
  const hasToldOfRetain = why.includes('retained');
  if (retain?.length && retain_error && !hasToldOfRetain) {
    note(`${retained_artifact_id ? 'Not all was' : 'Nothing was'} retained: ${retain_error}`);
  }
  if (machine.retain_skipped) note(`Some paths were not retained. \`merv-sandboxes pull ${sandbox_uid}\` names them.`);
  if (rescued_artifact_id) await noteRescue(client, rescued_artifact_id);
  else if (!why && machine.detail && !retain_error) note(machine.detail);
  return machine;
}

async function noteRescue(client: PatientClient, artifact_id: string): Promise<void> {
  const artifact = await client.call('artifact.get', { artifact_id });
  const { file_count, size_bytes, expires_at } = artifact;
  const files = file_count === 1 ? '1 file' : `${file_count} files`;
  const until = expires_at ? `, kept until ${expires_at}` : '';
  note(`Rescued ${files} (${formatBytes(size_bytes)})${until}.`);
  const lack = describeLack(artifact);
  if (lack) note(lack);
  note(describeRescue(artifact_id));
}
