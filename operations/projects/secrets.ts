import { invalid, Refusal } from '../../contract/errors';
import { nearestName, requireWithin } from '../../contract/input';
import { LIMITS } from '../../contract/limits';
import type { ProjectContext } from '../context';

export async function setSecret({ store, project }: ProjectContext, name: string, pasted: string): Promise<void> {
  // Spaces around a token come from pasting, but the last line end of a key file belongs to it.
  const hasSeveralLines = pasted.trim().includes('\n');
  const value = hasSeveralLines ? pasted : pasted.trim();
  requireWithin('value', value, LIMITS.secretBytes, 'Put a file into storage instead.');
  const others = (await store.secrets.list(project.id)).filter((secret) => secret.name !== name);
  if (others.length >= LIMITS.secretsPerProject) {
    throw new Refusal('too_large', `A project may have ${LIMITS.secretsPerProject} secrets. Delete one first.`);
  }
  await store.secrets.set(project.id, name, value);
}

/** Gives false if there was no such secret. */
export function deleteSecret({ store, project }: ProjectContext, name: string): Promise<boolean> {
  return store.secrets.delete(project.id, name);
}

export function listSecrets({ store, project }: ProjectContext): Promise<{ name: string; updated_at: number }[]> {
  return store.secrets.list(project.id);
}

/** Gives the secrets' values, for a job. It is left out of the list of operations, so that no tool can read them. */
export async function openSecrets(context: ProjectContext, names: string[]): Promise<Record<string, string>> {
  const entries: [string, string][] = [];
  for (const [index, name] of names.entries()) {
    const value = await context.store.secrets.open(context.project.id, name);
    if (value === undefined) throw await unknownSecret(context, name, index + 1);
    entries.push([name, value]);
  }
  return Object.fromEntries(entries);
}

/** The refusal gives the place in the list and not the name, which may be a secret's value that was given by mistake. */
async function unknownSecret(context: ProjectContext, name: string, place: number): Promise<Refusal> {
  const known = (await listSecrets(context)).map((secret) => secret.name);
  const guess = known.length > 0 ? ` Did you mean ${nearestName(name, known)}?` : '';
  return invalid(
    'secrets',
    `entry ${place} of the list is not the name of one of this project's secrets.${guess} The operator adds one with secret.set.`,
  );
}
