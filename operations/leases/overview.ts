import { Refusal } from '../../contract/errors';
import type { Page, PageRequest } from '../../store/db/page';
import type { Tables } from '../../store/db/tables';
import type { FileRow } from '../../store/records/files';
import type { JobRow } from '../../store/records/jobs';
import type { Lease } from '../../store/records/leases';
import type { Orphan } from '../../store/records/orphans';
import type { Project } from '../../store/records/projects';
import type { ServiceContext } from '../context';

// What the operator sees of machines, whichever project they belong to.

const MOST_OPEN_JOBS = 100;
const MOST_FILES = 100;

/** A machine, with whose it is and what runs on it. */
export interface MachineInUse {
  lease: Lease;
  project: Project;
  /** The newest of its jobs that have not ended. */
  openJobs: JobRow[];
}

export interface MachineReport extends MachineInUse {
  events: Tables['lease_events'][];
  /** Newest first. */
  files: FileRow[];
}

export async function getLeaseOfAnyProject({ store }: ServiceContext, uid: string): Promise<Lease> {
  const lease = await store.leases.find(uid);
  if (!lease) throw new Refusal('not_found', 'There is no such machine.');
  return lease;
}

async function readUse({ store }: ServiceContext, lease: Lease): Promise<MachineInUse> {
  const scope = { project_id: lease.project_id, sandbox_uid: lease.id };
  const [project, { items }] = await Promise.all([
    store.projects.get(lease.project_id),
    store.jobs.list(scope, { limit: MOST_OPEN_JOBS }, true),
  ]);
  return { lease, project, openJobs: items };
}

export async function readMachineReport(context: ServiceContext, uid: string): Promise<MachineReport> {
  const lease = await getLeaseOfAnyProject(context, uid);
  const [use, events, files] = await Promise.all([
    readUse(context, lease),
    context.store.leases.timeline(uid),
    context.store.files.fromMachine(uid, MOST_FILES),
  ]);
  return { ...use, events, files };
}

/** Every machine that may be billing, oldest first. */
export async function listMachinesInUse(context: ServiceContext): Promise<MachineInUse[]> {
  const machines: MachineInUse[] = [];
  // One at a time, so that a page that refreshes itself does not take every connection to the database.
  for (const lease of await context.store.leases.notTerminated()) machines.push(await readUse(context, lease));
  return machines;
}

/** The last to end comes first. An empty `search` matches all. */
export function listEndedLeases({ store }: ServiceContext, search: string, page: PageRequest): Promise<Page<Lease>> {
  return store.leases.listEnded(search, page);
}

export function listOrphans({ store }: ServiceContext): Promise<Orphan[]> {
  return store.orphans.list();
}
