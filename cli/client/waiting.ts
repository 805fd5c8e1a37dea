import { setTimeout as sleep } from 'node:timers/promises';
import type { Snapshot, SshAccess } from '../../contract/lease';
import { formatBytes, formatDuration } from '../output/format';
import { describeMachineEnd } from '../output/outcomes';
import { showProgress, stopProgress } from '../output/terminal';
import { ensurePublicKey } from './login';
import type { Target } from './names';
import type { PatientClient } from './patient-client';

export type RunningMachine = Snapshot & { ssh: SshAccess };

/** Short, because the service ends a wait when the status changes, and the spinner also shows the phase. */
const WAIT_SECONDS = 3;
/** The service answers at once for a machine that runs, so the pause between calls has to be ours. */
const RUNNING_POLL_MS = 1000;

interface Wait {
  /** What the spinner says before the machine's id. */
  label: string;
  isOver(status: string): boolean;
}

function describeSaving({ saving }: Partial<Pick<Snapshot, 'saving'>>): string | undefined {
  if (!saving) return undefined;
  const done = formatBytes(saving.done_bytes);
  return saving.total_bytes === null ? done : `${done} of ${formatBytes(saving.total_bytes)}`;
}

async function awaitStatus(
  client: PatientClient,
  input: { sandbox_uid: string; public_key?: string },
  { label, isOver }: Wait,
): Promise<Snapshot> {
  const startedAt = Date.now();
  let machine = await client.call('sandbox.get', input);
  while (!isOver(machine.status)) {
    const phase = machine.saving ? 'saving' : machine.phase?.replaceAll('_', ' ');
    const waited = formatDuration(Date.now() - startedAt);
    const details = [waited, describeSaving(machine), machine.detail].filter(Boolean);
    showProgress(`${label} ${input.sandbox_uid} (${phase})`, details.join('  '));
    if (machine.status === 'running') await sleep(RUNNING_POLL_MS);
    machine = await client.call('sandbox.get', { ...input, wait_seconds: WAIT_SECONDS }, Infinity);
  }
  stopProgress();
  // Only a call that names an experiment can find no machine.
  return machine as Snapshot;
}

/** Gives the machine once its boot is over, whether it then runs or has ended. */
export function awaitBoot(client: PatientClient, { sandbox_uid }: Target, public_key?: string): Promise<Snapshot> {
  const isOver = (status: string): boolean => status !== 'provisioning';
  return awaitStatus(client, { sandbox_uid, public_key }, { label: 'Starting', isOver });
}

/** Gives the running machine, with a fresh certificate for the command line's key. */
export async function awaitRunning(client: PatientClient, target: Target): Promise<RunningMachine> {
  const machine = await awaitBoot(client, target, await ensurePublicKey());
  if (machine.status === 'running') return machine as RunningMachine;
  const advice =
    machine.end_reason === 'no_capacity'
      ? 'Widen the filters, or add --wait-for-capacity 1h.'
      : 'Rent another with `merv-sandboxes rent`.';
  throw new Error(`${target.sandbox_uid} has ended (${describeMachineEnd(machine)}). ${advice}`);
}

export function awaitTerminated(client: PatientClient, { sandbox_uid }: Target): Promise<Snapshot> {
  const isOver = (status: string): boolean => status === 'terminated';
  return awaitStatus(client, { sandbox_uid }, { label: 'Waiting for the end of', isOver });
}
