import { invalid, Refusal } from '../../contract/errors';
import { newId } from '../../contract/ids';
import type { TaskSpec } from '../../contract/task';
import { findTarget, throwAsRefusal } from '../../machine/files/destination';
import { workspacePath } from '../../machine/files/paths';
import { type FileRow, isFolder } from '../../store/records/files';
import type { JobRow, NewJob } from '../../store/records/jobs';
import type { Lease } from '../../store/records/leases';
import type { ProjectContext } from '../context';
import { asPartOfTask, describeTaskCall, type PartOfTask, resubmitJob, submitJob } from '../jobs/submit';
import { requireRunning } from '../leases/current-state';
import { actingExperiment } from '../leases/target';
import { draftObject, type FetchRequest, getFileToFetch, type NewObjectRequest, requireObjectSize } from './objects';

/** A copy is a job in which the service moves the bytes, because a machine may not be able to reach the gateway. */
export interface Copy {
  object: FileRow;
  job: JobRow;
}

/** Starts to store a file or a folder of a machine's workspace as a new object. */
export async function copyFromMachine(context: ProjectContext, uid: string, request: NewObjectRequest): Promise<Copy> {
  const { store, project } = context;
  const lease = await requireRunning(context, await store.leases.get(uid, project.id));
  const path = workspacePath(lease.workdir, request.path, 'path');
  const size = String(await lease.machine.call('files', ['stat', lease.workdir, path]).catch(throwAsRefusal)).trim();
  const folder = size === 'folder';
  if (request.folder && !folder) throw invalid('folder', 'that path is one file, so leave this out.');
  if (!folder) requireObjectSize(Number(size));
  const draft = draftObject(context, { ...request, folder });
  const object = await store.files.create({ ...draft, sandbox_uid: lease.id, experiment_id: actingExperiment(lease) });
  try {
    return { object, job: await submitJob(context, draftCopyJob(lease, 'copy_out', object, path)) };
  } catch (error) {
    await store.files.fail(object.id, 'The copy could not be started.');
    throw error;
  }
}

/** Starts to put an object or an artifact at a path in a machine's workspace. */
export async function copyToMachine(context: ProjectContext, uid: string, request: FetchRequest): Promise<Copy> {
  const object = await getFileToFetch(context, request);
  const lease = await requireRunning(context, await context.store.leases.get(uid, context.project.id));
  const path = workspacePath(lease.workdir, request.path, 'path');
  // The machine refuses a path that cannot take it now, which is better than a job that fails later.
  await findTarget(lease.machine, lease.workdir, path, isFolder(object) ? 'folder' : 'file');
  return { object, job: await submitJob(context, draftCopyJob(lease, 'copy_in', object, path)) };
}

/** Starts to put one of a task's inputs on one of its machines. A repeat gives the same job. */
export async function copyTaskInput(
  context: ProjectContext,
  lease: Lease,
  { fileId, path }: TaskSpec['inputs'][number],
  part: PartOfTask,
): Promise<JobRow> {
  const { store } = context;
  const call = describeTaskCall(context, part);
  const earlier = await store.calls.find(call);
  if (earlier) return resubmitJob(context, earlier, call);
  const source = await store.files.find(fileId);
  if (!source) throw new Refusal('not_found', `The task's input ${fileId} is gone.`);
  return submitJob(context, asPartOfTask(draftCopyJob(lease, 'copy_in', source, path), part), call);
}

function draftCopyJob(lease: Lease, kind: 'copy_out' | 'copy_in', object: FileRow, path: string): NewJob {
  const id = newId('job');
  const objectName = object.version === null ? object.id : `${object.name} (version ${object.version})`;
  const name = kind === 'copy_out' ? `Store ${path} as ${objectName}` : `Fetch ${objectName} to ${path}`;
  return {
    id,
    project_id: lease.project_id,
    sandbox_uid: lease.id,
    experiment_id: actingExperiment(lease),
    kind,
    label: id,
    name,
    command: name,
    spec: { copy: { objectId: object.id, path } },
  };
}
