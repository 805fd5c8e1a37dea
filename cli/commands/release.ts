import type { ToolOutput } from '../../api/client';
import type { Snapshot } from '../../contract/lease';
import type { JsonFlag } from './flags';
import { bytes, some, usd } from './format';
import { Gateway } from './gateway';
import { findMachine, type Target } from './names';
import { answerOf, onInterrupt, printJson, say } from './terminal';
import { awaitTerminated, endOf } from './waiting';

type Reply = ToolOutput<'sandbox.release'>;
export type Checklist = NonNullable<Reply['checklist']>[number];

/** Shows `agrees` each checklist, since a job that starts meanwhile voids the last. Null if it did not agree. */
export async function giveBack(
  gateway: Gateway,
  { sandbox_uid, experiment_id }: Target,
  agrees: (checklist: Checklist) => boolean | Promise<boolean>,
): Promise<Reply | null> {
  let reply = await gateway.call('sandbox.release', { sandbox_uid, experiment_id });
  while (reply.status === 'confirmation_required') {
    for (const checklist of reply.checklist ?? []) if (!(await agrees(checklist))) return null;
    reply = await gateway.call('sandbox.release', { sandbox_uid, experiment_id, confirm_retained: true });
  }
  if (reply.status === 'detached')
    say(`${sandbox_uid} goes on, because another experiment uses it. Yours was detached.`);
  return reply;
}

export async function awaitDeletion(
  gateway: Gateway,
  target: Target,
  parting = `The service goes on deleting ${target.sandbox_uid}.`,
): Promise<Snapshot> {
  onInterrupt(`${parting} \`merv-sandboxes ls\` shows it until it is gone.`);
  const machine = await awaitTerminated(gateway, target);
  const end = machine.written_off ? 'was written off, and its cloud did not confirm the deletion' : 'is deleted';
  const why = machine.end_reason === 'released' ? '' : ` (${endOf(machine)})`;
  say(`${machine.sandbox_uid} ${end}${why}. Cost: ${usd(machine.cost_usd)}`);
  if (machine.retain_error && !why.includes('retained')) say(`Nothing was retained: ${machine.retain_error}`);
  if (machine.retain_skipped)
    say(`Some paths were not retained. \`merv-sandboxes pull ${machine.sandbox_uid}\` names them.`);
  return machine;
}

function show(checklist: Checklist, { experiment_id }: Target): void {
  const { sandbox_uid, running_jobs, workspace, artifacts, objects, retain, other_experiments } = checklist;
  if (experiment_id !== undefined && other_experiments.length > 0) {
    say(`Detaching ${experiment_id} from ${sandbox_uid}, which goes on for ${some(other_experiments)}`);
    return;
  }
  const files = workspace?.map(({ path, size_bytes }) => `${path} (${bytes(size_bytes)})`);
  const lines = {
    'Stops:': some(running_jobs.map(({ job_id, name }) => `${name} (${job_id})`)),
    'Destroys:': files ? some(files, 10) || 'an empty workspace' : 'its workspace, which cannot be read now',
    'Kept:': some([...artifacts, ...objects].map(({ name, status }) => `${name} (${status})`)),
    'Retains:': some(retain),
    'Used by:': some(other_experiments),
  };
  say(`Releasing ${sandbox_uid}`);
  for (const [title, text] of Object.entries(lines)) if (text) say(`  ${title.padEnd(10)}${text}`);
}

async function ask(): Promise<boolean> {
  if (!process.stdin.isTTY) throw new Error('Nothing was released, since there is no terminal to ask on. Add --yes.');
  const { default: confirm } = await import('@inquirer/confirm');
  return answerOf(confirm({ message: 'Release it?', default: false }, { output: process.stderr }));
}

export async function release(
  name: string | undefined,
  flags: JsonFlag & { yes?: boolean; wait: boolean },
): Promise<void> {
  const gateway = new Gateway();
  const target = await findMachine(gateway, name);
  let reply = await giveBack(gateway, target, (checklist) => {
    show(checklist, target);
    return flags.yes ?? ask();
  });
  if (!reply) throw new Error('Nothing was released. Keep what you need with `merv-sandboxes pull`.');
  if (reply.status !== 'detached') {
    if (flags.wait) reply = { status: 'terminated', released: true, sandboxes: [await awaitDeletion(gateway, target)] };
    else say(`${target.sandbox_uid} ${reply.released ? 'is deleted' : 'bills until its cloud confirms the deletion'}.`);
  }
  if (flags.json) printJson(reply);
}
