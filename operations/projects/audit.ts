import type { Page, PageRequest } from '../../store/db/page';
import type { AuditEntry } from '../../store/records/audit';
import type { ServiceContext } from '../context';

/** Gives one project's entries, or those of all projects. */
export function listAuditEntries(
  { store }: ServiceContext,
  { project_id, ...page }: PageRequest & { project_id?: string },
): Promise<Page<AuditEntry>> {
  return store.audit.list(project_id, page);
}

/** Records what the operator did other than through a tool, which records itself. */
export function noteOperatorAction(
  { store }: ServiceContext,
  action: Pick<AuditEntry, 'tool'> & Partial<Omit<AuditEntry, 'id' | 'at'>>,
): void {
  const unrelated = { project_id: null, sandbox_uid: null, job_id: null, subject: null, changes: null };
  store.audit.note({ caller: 'admin', outcome: 'ok', ...unrelated, ...action });
}
