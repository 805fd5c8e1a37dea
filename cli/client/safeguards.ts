import type { ToolInput } from '../../api/client';
import type { Snapshot } from '../../contract/lease';
import { literalWarning } from '../../machine/files/paths';
import type { LeaseFlags } from '../flags';
import { formatDuration, shortList } from '../output/format';
import { note } from '../output/terminal';
import type { Target } from './names';
import type { PatientClient } from './patient-client';

export type SafeguardFlags = Pick<LeaseFlags, 'retain' | 'saveEvery' | 'autoExtend' | 'idle'>;
export type Safeguard = NonNullable<ToolInput<'sandbox.update'>['clear']>[number];

export const hasSafeguards = ({ retain, saveEvery, autoExtend, idle }: SafeguardFlags): boolean =>
  [retain, saveEvery, autoExtend, idle].some((flag) => flag !== undefined);

/** Changes a live machine. `--retain` adds to the paths that it has, unless those are cleared in the same call. */
export async function updateMachine(
  client: PatientClient,
  { sandbox_uid }: Target,
  flags: SafeguardFlags,
  clear: Safeguard[] = [],
): Promise<Snapshot> {
  const warning = literalWarning(flags.retain);
  if (warning) note(warning);
  let { retain } = flags;
  if (retain && !clear.includes('retain')) {
    const { retain: earlier = [] } = await client.call('sandbox.get', { sandbox_uid });
    retain = [...earlier, ...retain];
  }
  return client.call('sandbox.update', {
    sandbox_uid,
    retain,
    save_every_seconds: flags.saveEvery,
    auto_extend: flags.autoExtend,
    idle_timeout_seconds: flags.idle,
    clear: retain ? clear.filter((name) => name !== 'retain') : clear,
  });
}

/** For `rent` and `run` on a machine that exists already. */
export async function applySafeguards(client: PatientClient, target: Target, flags: SafeguardFlags): Promise<void> {
  if (hasSafeguards(flags)) note(describeSafeguards(await updateMachine(client, target, flags)));
}

export function describeSafeguards(machine: Snapshot): string {
  const { sandbox_uid, retain = [], save_every_seconds, auto_extend, idle_timeout_seconds } = machine;
  const saves = retain.length > 0 ? `${shortList(retain)}${describePace(save_every_seconds)}` : 'nothing';
  const extension = auto_extend ? 'extends itself while a job runs' : 'does not extend itself';
  const idleEnd = idle_timeout_seconds
    ? `ends once idle for ${formatDuration(idle_timeout_seconds * 1000)}`
    : 'has no idle timeout';
  return `${sandbox_uid} retains ${saves}, ${extension}, and ${idleEnd}.`;
}

function describePace(seconds: number | undefined): string {
  if (seconds === undefined) return '';
  return seconds === 0 ? ' (saved only at the end)' : ` (saved every ${formatDuration(seconds * 1000)})`;
}
