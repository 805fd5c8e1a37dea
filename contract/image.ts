import { z } from 'zod';

/** How a machine runs container images: any for each job, or the one that it is made from. */
export const ImageSupport = z.enum(['per_job', 'per_machine']);
export type ImageSupport = z.infer<typeof ImageSupport>;

export interface ImageRequest {
  image?: string;
  /** The name of a secret that holds `user:password`. */
  registry_secret?: string;
}

const REGISTRY = /[a-z\d][a-z\d.-]*(:\d{1,5})?/.source;
const PATH_PART = /[a-z\d]([a-z\d._-]*[a-z\d])?/.source;
const IMAGE = new RegExp(`^(${REGISTRY}/)?(${PATH_PART}/)*${PATH_PART}(:\\w[\\w.-]{0,127})?(@sha256:[a-f\\d]{64})?$`);

/** A name as `docker pull` takes it. `docker://` is how Apptainer and Slurm spell the same. */
export const ImageName = z
  .string()
  .trim()
  .max(400, { abort: true })
  .overwrite((name) => name.replace(/^docker:\/\//, ''))
  .refine((name) => IMAGE.test(name), 'give a name such as pytorch/pytorch:2.5.1, in lower case up to its tag.');

/** In place of an image, this means the machine itself. An image of that name is `none:latest`. */
export const NO_IMAGE = 'none';

export const unlessNone = (image: string | undefined): string | undefined => (image === NO_IMAGE ? undefined : image);

/** Under this name Docker's client looks for the login to Docker Hub. */
const DOCKER_HUB = 'https://index.docker.io/v1/';

/** The registry that an image comes from, by Docker's rule: a first part that looks like a host, or else Docker Hub. */
export function findRegistry(image: string): string {
  const [first = '', ...rest] = image.split('/');
  const isHost = rest.length > 0 && (/[.:]/.test(first) || first === 'localhost');
  return isHost && first !== 'docker.io' && first !== 'index.docker.io' ? first : DOCKER_HUB;
}

/** The key under which a registry's login is sealed with a job's secrets. No variable can have this name. */
export const REGISTRY_LOGIN = 'registry login';
