import { z } from 'zod';
import { FileStatus } from '../../contract/files';
import { isCopy, Job } from '../../contract/job';
import { Snapshot } from '../../contract/lease';
import type { ReleaseRequest, ReleaseResult } from '../../operations/leases/release';
import type { ReleaseChecklist } from '../../operations/leases/release-checklist';
import type { FileRow } from '../../store/records/files';
import type { Lease } from '../../store/records/leases';
import { advice, joinHints } from './advice';
import { endingAdvice } from './facts';
import { followJob } from './job';
import { toSnapshot } from './lease';
import { machineAdvice } from './machine-advice';

const KeptFile = z.object({ name: z.string(), status: FileStatus, size_bytes: z.number().nullable() });

const Checklist = z.object({
  sandbox_uid: z.string(),
  rescue_mib: z.number().describe('The most that rescue: true would keep.'),
  running_jobs: z.array(Job.pick({ job_id: true, kind: true, label: true, name: true, experiment_id: true })),
  artifacts: z.array(KeptFile.extend({ artifact_id: z.string() })),
  objects: z.array(KeptFile.extend({ object_id: z.string() })),
  retain: z.array(z.string()).describe('Paths that the release itself will capture.'),
  other_experiments: z.array(z.string()),
  workspace: z
    .array(z.object({ path: z.string(), size_bytes: z.number().nullable() }))
    .nullable()
    .describe('What is not yet in storage.'),
});

export const EndingReply = z.object({
  status: z.enum(['cleanup_pending', 'terminated']),
  released: z.boolean(),
  sandboxes: z.array(Snapshot),
  ...advice,
});

export const ReleaseReply = EndingReply.partial({ sandboxes: true }).extend({
  status: z.enum(['confirmation_required', 'detached', ...EndingReply.shape.status.options]),
  detached: z.array(z.string()).optional(),
  pending_release: z.array(Snapshot).optional(),
  checklist: z.array(Checklist).optional(),
  ...machineAdvice,
});
type ReleaseReply = z.infer<typeof ReleaseReply>;

export function toEndingReply(leases: Lease[]): z.infer<typeof EndingReply> {
  const sandboxes = leases.map(toSnapshot);
  const stillBilling = leases.find(({ status }) => status !== 'terminated');
  if (!stillBilling) {
    const adviceOnResults = leases.map(endingAdvice).find(({ next }) => next?.tool === 'artifact.get');
    return { status: 'terminated', released: true, sandboxes, ...adviceOnResults };
  }
  return { status: 'cleanup_pending', released: false, sandboxes, ...endingAdvice(stillBilling) };
}

export function toReleaseReply(result: ReleaseResult, request: ReleaseRequest): ReleaseReply {
  if (result.outcome === 'already_detached') return toDetachedReply([result.sandbox_uid]);
  if (result.outcome === 'needs_confirmation') return askToConfirm(result.checklists, request);

  const { ending, detached, checklists } = result;
  if (checklists.length > 0)
    return { ...askToConfirm(checklists, request), sandboxes: ending.map(toSnapshot), detached };
  if (ending.length === 0) {
    return { ...toDetachedReply(detached), hint: 'Another experiment still uses the machine, so it goes on.' };
  }
  const reply = toEndingReply(ending);
  return { ...reply, released: reply.released && detached.length === 0, detached };
}

function toDetachedReply(detached: string[]): ReleaseReply {
  return { status: 'detached', released: false, sandboxes: [], detached };
}

/** Agents follow `next` without reading, so while a job runs it waits for that job, and never ends the machine. */
function askToConfirm(checklists: ReleaseChecklist[], request: ReleaseRequest): ReleaseReply {
  const sharedIds = checklists.filter(({ onlyDetaches }) => onlyDetaches).map(({ lease }) => lease.id);
  const toEnd = checklists.filter(({ onlyDetaches }) => !onlyDetaches);
  const runningCommand = toEnd.flatMap(({ runningJobs }) => runningJobs).find((job) => !isCopy(job));
  const confirmation = { ...request, confirm_retained: true };
  return {
    status: 'confirmation_required',
    released: false,
    pending_release: checklists.map(({ lease }) => toSnapshot(lease)),
    checklist: checklists.map(toChecklist),
    hint: joinHints(
      request.confirm_retained ? explainUnheededConfirmation(toEnd) : 'Nothing was released yet.',
      runningCommand &&
        `A job is still running, and the next call waits for it. To stop it and release all the same, call sandbox.release ${JSON.stringify(confirmation)}.`,
      toEnd.length > 0 && describeLoss(request),
      toEnd.some(({ workspace }) => workspace.mayIncludeStored) &&
        'Not all of the workspace could be compared with storage, so the checklist may also list files that are kept.',
      sharedIds.length > 0 &&
        `Another experiment uses ${sharedIds.join(', ')}, so yours will only be detached. Its jobs, files and cost go on.`,
    ),
    next: runningCommand ? followJob(runningCommand) : { tool: 'sandbox.release', arguments: confirmation },
  };
}

/** A checklist holds its lease as it was before that checklist was issued. */
function explainUnheededConfirmation(checklists: ReleaseChecklist[]): string {
  const hadNoChecklist = checklists.some(({ lease: { state } }) => state.status === 'running' && !state.checklist);
  const cause = hadNoChecklist
    ? 'this is the first, or the experiments on the machine have changed since the last'
    : 'a job has started since the last';
  return `Nothing was released: confirm_retained counts only after a checklist, and ${cause}.`;
}

function describeLoss({ rescue }: ReleaseRequest): string {
  const keepFirst = 'First keep what you need with sandbox.pull_outputs or storage.submit';
  if (rescue) {
    return `Confirming rescues the workspace up to a size limit, without datasets, dot files or environments, and destroys the rest. ${keepFirst}.`;
  }
  return `Confirming destroys what the checklist lists in workspace, retain paths aside. ${keepFirst}, or add rescue: true.`;
}

function toChecklist(checklist: ReleaseChecklist): z.infer<typeof Checklist> {
  const { lease, runningJobs, artifacts, objects, otherExperiments, workspace } = checklist;
  return {
    sandbox_uid: lease.id,
    rescue_mib: checklist.rescueMib,
    running_jobs: runningJobs.map(({ id, kind, label, name, experiment_id }) => ({
      job_id: id,
      kind,
      label,
      name,
      experiment_id,
    })),
    artifacts: artifacts.map((file) => ({ artifact_id: file.id, ...toKeptFile(file) })),
    objects: objects.map((file) => ({ object_id: file.id, ...toKeptFile(file) })),
    retain: JSON.parse(lease.retain ?? '[]'),
    other_experiments: otherExperiments,
    workspace: workspace.entries,
  };
}

function toKeptFile({ title, name, status, size_bytes }: FileRow): z.infer<typeof KeptFile> {
  return { name: title ?? name, status, size_bytes };
}
