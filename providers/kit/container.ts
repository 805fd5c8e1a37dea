// For clouds whose machine is a container: it has no cloud-init, and no sshd unless its main process starts one.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import type { Order } from '../provider';

export const CONTAINER_USER = 'root';
/** The port in `container.sh`. The cloud forwards a port of its own choosing to it. */
export const CONTAINER_SSH_PORT = 22;

export interface ContainerStart {
  /** Replaces the image's own entrypoint. */
  entrypoint: string;
  args: string[];
  env: Record<string, string>;
}

interface ContainerOptions {
  /** The most characters that the cloud takes in one variable. */
  longestValue?: number;
  /** Run at a `deadline_file` backstop. It may use curl. */
  deleteCommand?: string;
}

export const imageSetting = (usual: string): z.ZodDefault<z.ZodString> =>
  z
    .string()
    .trim()
    .regex(/^\w[\w./:@-]*$/, `must be an image in a public registry, such as ${usual}`)
    .default(usual)
    .describe('The container image. It needs sh, and apt-get, dnf, yum or apk unless it has sshd, rsync and bash.');

export const minCudaSetting = z
  .string()
  .trim()
  .regex(/^\d{1,2}\.\d$/, 'must be a version such as 12.8')
  .default('12.8')
  .describe("The oldest CUDA that a host's driver may be limited to. The default suits the default image.");

/**
 * How to start a container so that it runs the boot script and then sshd. The scripts travel as base64 in variables,
 * since clouds keep commands short and do not say how they quote them.
 */
export function containerStart({ bootScript, backstopAt }: Order, options: ContainerOptions = {}): ContainerStart {
  const { longestValue = Number.POSITIVE_INFINITY, deleteCommand = '' } = options;
  const env: Record<string, string> = {};
  if (backstopAt) env.MERV_BACKSTOP_AT = String(Math.ceil(backstopAt / 1000));

  /** Adds a script to `env`, and gives the shell word that puts it together again. */
  function carry(prefix: string, script: string): string {
    const encoded = Buffer.from(script).toString('base64');
    let pieces = '';
    for (let at = 0, n = 0; at < encoded.length; at += longestValue, n++) {
      env[`${prefix}${n}`] = encoded.slice(at, at + longestValue);
      pieces += `$${prefix}${n}`;
    }
    return `"$(echo ${pieces} | base64 -d)"`;
  }

  const main = carry('MERV_MAIN_', readFileSync(join(__dirname, 'container.sh'), 'utf8'));
  const boot = carry('MERV_BOOT_', bootScript(CONTAINER_USER));
  const end = carry('MERV_DELETE_', deleteCommand);
  return { entrypoint: '/bin/sh', args: ['-c', `exec /bin/sh -c ${main} merv ${boot} ${end}`], env };
}
