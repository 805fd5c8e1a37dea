import { setTimeout as sleep } from 'node:timers/promises';
import { invalid } from '../../contract/errors';
import { type ImageRequest, unlessNone } from '../../contract/image';
import { findContainerFault } from '../../machine/runner/container';
import { type JobRow, type JobSpec, parseSpec } from '../../store/records/jobs';
import type { ProjectContext } from '../context';
import type { RunningLease } from '../leases/current-state';

/** A machine that has not answered by then gets the job all the same, which fails to launch there if it must. */
const PATIENCE_MS = 5000;

export const containerImage = (job: JobRow): string | null => parseSpec(job).container?.image ?? null;

/** A job gets its lease's image unless it names another, or none. The lease's login goes only to the lease's image. */
export function chooseImage(job: ImageRequest, lease: ImageRequest): ImageRequest {
  const image = unlessNone(job.image ?? lease.image);
  return { image, registry_secret: job.registry_secret ?? (image === lease.image ? lease.registry_secret : undefined) };
}

/** Gives the registry's login, if the request names one. */
export async function openRegistryLogin(
  { store, project }: ProjectContext,
  { image, registry_secret }: ImageRequest,
): Promise<string | undefined> {
  if (registry_secret === undefined) return undefined;
  if (image === undefined) throw invalid('registry_secret', 'it is the login for an image. Give image too.');
  const login = await store.secrets.open(project.id, registry_secret);
  // The name is not repeated, since it may be a password that was given by mistake.
  if (login === undefined) {
    throw invalid('registry_secret', "give the name of one of this project's secrets. secret.list has them.");
  }
  if (!/^[^:\s]+:./s.test(login)) throw invalid('registry_secret', 'that secret must hold user:password.');
  return login;
}

/** Undefined if the job needs no container: it names no image, or its machine is made from that one. */
export async function planContainer(
  lease: RunningLease,
  image: string | undefined,
  outputs: string | undefined,
): Promise<JobSpec['container']> {
  if (image === undefined) return undefined;
  const { offer, plan } = lease.state;
  if (offer.images === 'per_machine') {
    if (image === plan.image) return undefined;
    throw invalid('image', `${lease.id} is itself a container. Rent another, and give image to sandbox.request.`);
  }
  const outputsOutliveContainer = outputs === undefined || `${outputs}/`.startsWith(`${lease.workdir}/`);
  if (!outputsOutliveContainer) {
    throw invalid('outputs', 'with an image it must be in /workspace. Nothing else outlives the container.');
  }
  const answer = findContainerFault(lease.machine).catch(() => null);
  const fault = await Promise.race([answer, sleep(PATIENCE_MS, null, { ref: false })]);
  if (fault === null) return { image, pullKey: image === plan.image ? plan.task?.id : undefined };
  throw invalid('image', `${lease.id} cannot run images: ${fault}. sandbox.options shows which offers can, in images.`);
}
