import { Refusal } from '../../contract/errors';
import type { Page, PageRequest } from '../../store/db/page';
import type { ApiKey } from '../../store/records/projects';
import type { ProjectContext } from '../context';

/** Only a hash of the secret is stored, so it cannot be read again. */
export type NewKey = ApiKey & { secret: string };

export function createKey({ store, project }: ProjectContext, name: string): Promise<NewKey> {
  return store.projects.createKey(project.id, name);
}

export function listKeys({ store, project }: ProjectContext, page: PageRequest): Promise<Page<ApiKey>> {
  return store.projects.listKeys(project.id, page);
}

export async function revokeKey({ store, project }: ProjectContext, keyId: string): Promise<ApiKey> {
  const key = await store.projects.revokeKey(project.id, keyId);
  if (!key) throw new Refusal('not_found', 'This project has no key with that key_id. key.list shows them.');
  return key;
}
