import { Refusal } from '../../contract/errors';
import type { Backend } from '../services';

export type Caller = { admin: true; id: 'admin' } | { admin: false; id: string; projectId: string };

export const ADMIN: Caller = { admin: true, id: 'admin' };

/** Digests are compared, so that the time taken tells nothing of the key or its length. */
export const isAdminKey = ({ store, settings }: Backend, key: string): boolean =>
  store.sealer.verify(store.sealer.sign('admin key', key), 'admin key', settings.adminKey);

export async function authenticate(backend: Backend, authorization: string | undefined): Promise<Caller> {
  const [, key] = /^\s*bearer\s+(.*\S)\s*$/i.exec(authorization ?? '') ?? [];
  if (!key) throw new Refusal('unauthenticated', 'Send your key in the header "Authorization: Bearer <key>".');
  if (isAdminKey(backend, key)) return ADMIN;
  const stored = await backend.store.projects.findKey(key);
  if (!stored) throw new Refusal('unauthenticated', 'This key is not known. Ask the operator for one.');
  if (stored.revoked_at !== null)
    throw new Refusal('unauthenticated', 'This key is revoked. Ask the operator for one.');
  return { admin: false, id: stored.id, projectId: stored.project_id };
}
