import type { FC } from 'hono/jsx';
import type { Snapshot } from '../../../contract/lease';
import { MiB } from '../../../contract/limits';
import type { ProjectRules } from '../../../contract/project';
import type { MachineInUse } from '../../../operations/leases/overview';
import { cloudTitle, describeHardware, formatBytes, humanize } from '../format';
import { Action, Badge } from '../parts';

const JOBS_NAMED = 3;

export const isStuck = ({ phase }: Snapshot): boolean => phase === 'deletion_stuck';

export const LeaseBadge: FC<{ machine: Snapshot }> = ({ machine }) => {
  const { status, reachable, written_off, phase } = machine;
  if (isStuck(machine)) return <Badge tone="bad">Deletion stuck</Badge>;
  if (status === 'provisioning') return <Badge tone="busy">{humanize(phase)}</Badge>;
  if (status === 'cleanup_pending') return <Badge tone="warn">{humanize(phase)}</Badge>;
  if (written_off) return <Badge tone="warn">Written off</Badge>;
  if (status === 'terminated') return <Badge tone="quiet">Terminated</Badge>;
  return reachable === false ? <Badge tone="warn">Unreachable</Badge> : <Badge tone="good">Running</Badge>;
};

export const endReason = ({ end_reason }: Snapshot): string | null =>
  end_reason && (end_reason === 'operator' ? 'Stopped by the operator' : humanize(end_reason));

/** What becomes of a machine's files when the operator stops it. */
export function describeWhatIsKept({ rescue_mib }: Pick<ProjectRules, 'rescue_mib'>): string {
  const rescue =
    rescue_mib > 0
      ? `and up to ${formatBytes(rescue_mib * MiB)} more of /workspace is rescued`
      : 'but this project has turned rescues off';
  return `For at most 30 seconds, retained paths and jobs' outputs are saved, ${rescue}. Whatever is not saved by then is lost.`;
}

function describeOwner({ lease, project }: MachineInUse): string {
  const { experiments } = lease.state;
  const usedFor = experiments.length > 0 ? `the experiment ${experiments.join(', ')}` : 'no experiment';
  return `It belongs to the project ${project.name} (${project.id}), and to ${usedFor}.`;
}

function describeJobs({ openJobs }: MachineInUse): string {
  if (openJobs.length === 0) return 'No job is running.';
  const names = openJobs.slice(0, JOBS_NAMED).map(({ name }) => `"${name}"`);
  return `Its jobs are killed: ${names.join(', ')}${openJobs.length > JOBS_NAMED ? ' and more' : ''}.`;
}

function describeLoss({ status }: Snapshot, { project }: MachineInUse): string {
  if (status === 'provisioning') return 'It has no files yet.';
  if (status === 'running') return describeWhatIsKept(project.rules);
  return 'It is already ending. Its last saves get at most 30 more seconds, and whatever is not saved by then is lost.';
}

/** The button that stops a machine, or that writes it off if its cloud does not confirm the deletion. */
export const LeaseAction: FC<{ machine: Snapshot; use: MachineInUse }> = ({ machine, use }) => {
  const { sandbox_uid, status, phase, provider } = machine;
  const cloud = cloudTitle(provider);
  const to = `machines/${sandbox_uid}`;
  if (isStuck(machine)) {
    const confirm = `This closes its books and stops trying to delete it. It may still bill, so first make sure in ${cloud}'s own console that it is gone.`;
    return <Action to={`${to}/write-off`} label="Write off" of={sandbox_uid} confirm={confirm} />;
  }
  // While a machine that is ending still stops its jobs or saves its files, Stop can hurry it.
  if (status === 'terminated' || phase === 'deleting') return null;
  const confirm = [
    `This deletes the ${describeHardware(machine)} machine at ${cloud}.`,
    describeOwner(use),
    describeJobs(use),
    describeLoss(machine, use),
  ].join(' ');
  return <Action to={`${to}/stop`} label="Stop" of={sandbox_uid} confirm={confirm} />;
};
