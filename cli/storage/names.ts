import { Refusal } from '../../contract/errors';
import type { StoredObject } from '../../contract/files';
import { LIMITS } from '../../contract/limits';
import { isArtifactId, isId } from '../client/names';
import type { PatientClient } from '../client/patient-client';

/** How the storage tools are told what is meant. */
export type StoredId = { object_id: string } | { artifact_id: string };

export const idOf = (stored: StoredId): string => ('object_id' in stored ? stored.object_id : stored.artifact_id);

export const describeObject = ({ id, name, version, kind }: StoredObject): string =>
  kind === 'artifact' ? id : `${name}@${version}`;

/** Newest first, without those that are deleted or expired. */
export async function listObjects(client: PatientClient): Promise<StoredObject[]> {
  const found: StoredObject[] = [];
  let page: string | undefined;
  do {
    const { objects = [], next_page } = await client.call('storage.find', { page, limit: LIMITS.listLength });
    found.push(...objects.filter(({ status }) => status !== 'deleted' && status !== 'expired'));
    page = next_page ?? undefined;
  } while (page);
  return found;
}

/** Takes an id, a name, or `name@version`. A bare name is its newest version, unless the change `mustBeExact`. */
export async function findStored(
  client: PatientClient,
  typed: string,
  { mustBeExact = false } = {},
): Promise<StoredId> {
  const name = typed.trim();
  const id = name.toLowerCase();
  if (isArtifactId(id)) return { artifact_id: id };
  if (isId('obj', id)) return { object_id: id };
  if (name === '') throw new Error('The name is empty. `merv-sandboxes storage ls` lists the names.');

  const find = async (input: { name: string; version?: number }): Promise<StoredObject | undefined> => {
    try {
      return (await client.call('storage.find', input)).object;
    } catch (error) {
      if (error instanceof Refusal && error.code === 'not_found') return undefined;
      throw error;
    }
  };
  const [, stem, version] = /^(.+)@([1-9]\d{0,8})$/s.exec(name) ?? [];
  const byName = await find({ name });
  const object = byName ?? (stem === undefined ? undefined : await find({ name: stem, version: Number(version) }));
  if (!object) throw new Error(`Nothing in storage is called "${name}". \`merv-sandboxes storage ls\` lists it all.`);
  if (byName && mustBeExact) {
    const versions = (await listObjects(client)).filter((each) => each.name === name && each.status !== 'failed');
    if (versions.length > 1)
      throw new Error(`"${name}" has several versions. Name one, such as ${describeObject(byName)}.`);
  }
  return { object_id: object.id };
}
