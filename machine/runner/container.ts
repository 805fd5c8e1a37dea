/** The service's side of `scripts/container.bash` and `scripts/containers`. */

import { findRegistry } from '../../contract/image';
import { assignments } from '../shell';
import type { Machine } from '../ssh/pool';

const ANSWER_TIMEOUT_MS = 10_000;
const LONGEST_FAULT = 200;

export interface Container {
  image: string;
  /** `user:password` for the image's registry. */
  registryLogin?: string;
  /** Of the jobs with one key, only the first on a machine asks the registry whether the tag has moved. */
  pullKey?: string;
}

/** What a container's job has in place of its environment. `variables` is that, to be read only inside the container. */
export function containerEnvironment({ image, registryLogin, pullKey = '' }: Container, variables: string): string {
  const auths = registryLogin && { [findRegistry(image)]: { auth: Buffer.from(registryLogin).toString('base64') } };
  return assignments({ variables, registry_config: auths ? JSON.stringify({ auths }) : '', pull_key: pullKey });
}

/** Why the machine cannot run images, such as "it has no Docker". Null if it can. */
export async function findContainerFault(machine: Machine): Promise<string | null> {
  const printed = await machine.call('containers', [], { timeoutMs: ANSWER_TIMEOUT_MS });
  return printed.toString().trim().slice(0, LONGEST_FAULT) || null;
}
