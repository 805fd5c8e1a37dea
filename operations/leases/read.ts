import type { LeaseStatus } from '../../contract/lease';
import type { Page, PageRequest } from '../../store/db/page';
import type { Lease } from '../../store/records/leases';
import type { ProjectContext, ServiceContext, Wait } from '../context';
import { refreshLease } from './current-state';
import { wakingAtWarning } from './expiry-warning';
import { type CertificateSubject, grantAccess, type LeaseAccess, normalizeSubject } from './ssh-access';
import { findTargetLeases, type Target } from './target';

/** A settled lease stays as it is until someone acts on it or its time runs out. */
const isSettled = ({ status }: Lease): boolean => status === 'running' || status === 'terminated';

export async function waitUntilSettled(context: ServiceContext, lease: Lease, wait?: Wait): Promise<Lease> {
  const { store } = context;
  if (!wait || isSettled(lease)) return lease;
  return wakingAtWarning(context, [lease.id], wait, (within) =>
    store.changes.waitFor([lease.id], () => store.leases.get(lease.id), isSettled, within),
  );
}

/** Gives undefined for an experiment that has no machine. */
export async function readLease(
  context: ProjectContext,
  request: Target & CertificateSubject,
  wait?: Wait,
): Promise<LeaseAccess | undefined> {
  const subject = normalizeSubject(request);
  const [stored] = await findTargetLeases(context, request);
  if (!stored) return undefined;
  const refreshed = await refreshLease(context, stored);
  const afterWait = await waitUntilSettled(context, refreshed, wait);
  // If the wait brought no news, the refreshed copy still tells whether a worker answered.
  const newest = afterWait.revision > refreshed.revision ? afterWait : refreshed;
  return grantAccess(context, newest, subject);
}

export function listLeases(
  { store, project }: ProjectContext,
  { status, ...page }: PageRequest & { status?: LeaseStatus },
): Promise<Page<Lease>> {
  return store.leases.list(project.id, status, page);
}
