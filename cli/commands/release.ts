import { findMachine, type Target } from '../client/names';
import { PatientClient } from '../client/patient-client';
import { awaitDeletion, type Checklist, releaseMachine } from '../client/releasing';
import type { JsonFlag } from '../flags';
import { formatBytes, shortList } from '../output/format';
import { askYesOrNo } from '../output/prompts';
import { note, printJson } from '../output/terminal';

interface ReleaseFlags extends JsonFlag {
  yes?: boolean;
  rescue?: boolean;
  wait: boolean;
}

const FILES_SHOWN = 10;
const TITLE_WIDTH = 10;

export async function release(name: string | undefined, flags: ReleaseFlags): Promise<void> {
  const client = new PatientClient();
  const target = await findMachine(client, name);
  const approves = (checklist: Checklist): boolean | Promise<boolean> => {
    showChecklist(checklist, target, flags);
    return flags.yes ?? askToRelease();
  };
  let reply = await releaseMachine(client, target, approves, flags);
  if (!reply) throw new Error('Nothing was released. Keep what you need with `merv-sandboxes pull`, or add --rescue.');

  const isEnding = reply.status !== 'detached';
  if (isEnding && flags.wait) {
    reply = { status: 'terminated', released: true, sandboxes: [await awaitDeletion(client, target)] };
  } else if (isEnding) {
    note(`${target.sandbox_uid} ${reply.released ? 'is deleted' : 'bills until its cloud confirms the deletion'}.`);
  }
  if (flags.json) printJson(reply);
}

function showChecklist(checklist: Checklist, { experiment_id }: Target, { rescue }: ReleaseFlags): void {
  const { sandbox_uid, running_jobs, workspace, artifacts, objects, retain, other_experiments } = checklist;
  const onlyDetaches = experiment_id !== undefined && other_experiments.length > 0;
  if (onlyDetaches) {
    note(`Detaching ${experiment_id} from ${sandbox_uid}, which goes on for ${shortList(other_experiments)}`);
    return;
  }
  const lines = {
    'Stops:': shortList(running_jobs.map(({ job_id, name }) => `${name} (${job_id})`)),
    'Destroys:': describeWorkspace(workspace),
    'Kept:': shortList([...artifacts, ...objects].map(({ name, status }) => `${name} (${status})`)),
    'Retains:': shortList(retain),
    'Rescues:': rescue && describeRescueRules(checklist),
    'Used by:': shortList(other_experiments),
  };
  note(`Releasing ${sandbox_uid}`);
  for (const [title, text] of Object.entries(lines)) {
    if (text) note(`  ${title.padEnd(TITLE_WIDTH)}${text}`);
  }
}

function describeWorkspace(workspace: Checklist['workspace']): string {
  if (!workspace) return 'its workspace, which cannot be read now';
  if (workspace.length === 0) return 'nothing that is not in storage';
  const files = workspace.map(({ path, size_bytes }) => `${path} (${formatBytes(size_bytes)})`);
  return shortList(files, FILES_SHOWN);
}

function describeRescueRules({ rescue_mib }: Checklist): string {
  if (rescue_mib === 0) return 'nothing, since the project has turned rescues off';
  return `up to ${rescue_mib} MiB of the workspace first, without data/, dot files at its top, .env files or environments`;
}

function askToRelease(): Promise<boolean> {
  if (!process.stdin.isTTY) throw new Error('Nothing was released, since there is no terminal to ask on. Add --yes.');
  return askYesOrNo('Release it?');
}
