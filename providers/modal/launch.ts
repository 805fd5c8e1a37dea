import type { ModalClient } from 'modal';
import { DEADLINE_FILE } from '../../contract/backstop';
import { cacheFor } from '../kit/sdk/cache';
import { CALL_TIMEOUT_MS, waitAtMost } from '../kit/sdk/deadline';
import { type Order, ProviderError } from '../provider';
import type { Api } from './api';
import type { Settings } from './config';
import { SIZES } from './offers';

type CreateRequest = Parameters<ModalClient['cpClient']['sandboxCreate']>[0];

export const LONGEST_LIFE_SECONDS = 86_400;
export const SSH_PORT = 22;
export const NAME_TAG = 'merv-sandboxes';
/** The main process ends with this code at the backstop, which is no failure. */
export const EXIT_AT_BACKSTOP = 86;
const OPEN_NETWORK = 1;
const IMAGE_FRESH_MS = 3_600_000;

const IMAGE_ADDITIONS = [
  'USER root',
  // The package makes host keys, which every sandbox of the image would share.
  'RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ' +
    'openssh-server rsync ca-certificates curl git procps python3 python3-venv && rm -f /etc/ssh/ssh_host_*',
  'ENTRYPOINT []',
];

/**
 * Runs the boot script, which is its first argument, starts sshd, and waits for the backstop. A sandbox ends with its
 * main process.
 *
 * sshd runs in a loop, so that it comes back when it is killed. With `&` in place of `setsid`, every job would inherit
 * an ignored SIGINT. A login would not get the image's paths by itself, and the GPU's tools are found through them.
 */
const MAIN_PROCESS = `sh -c "$1" || exit
mkdir -p /run/sshd
setsid -f sh -c 'while :; do /usr/sbin/sshd -D -e -p ${SSH_PORT} -h /etc/ssh/ssh_host_ed25519_key \
-o PidFile=/run/sshd.pid -o UsePAM=no -o PermitRootLogin=prohibit-password -o PasswordAuthentication=no \
-o "SetEnv=\\"PATH=$PATH\\" \\"LD_LIBRARY_PATH=$LD_LIBRARY_PATH\\""; sleep 1; done'
until [ "$(date +%s)" -ge "$(tail -n 1 ${DEADLINE_FILE})" ]; do sleep 2; done 2>/dev/null
exit ${EXIT_AT_BACKSTOP}`;

/** Gives a function that makes what a sandbox needs, and then gives the request for it. */
export function openLauncher(api: Api, settings: Settings): (order: Order) => Promise<CreateRequest> {
  const openApp = () => api.read(({ apps }) => apps.fromName(settings.app, { createIfMissing: true }));
  const buildImage = cacheFor(IMAGE_FRESH_MS, async (tag) => {
    const app = await openApp();
    return api.read(({ images }) => images.fromRegistry(tag).dockerfileCommands(IMAGE_ADDITIONS).build(app));
  });

  return async ({ ref, offer, image, bootScript, lifeEndsAt }) => {
    const size = SIZES.find(({ name }) => name === offer.instance_type);
    if (!size) throw new ProviderError('invalid', `There is no size named ${offer.instance_type}.`);
    const { appId } = await openApp();
    // A first build takes minutes. It goes on meanwhile, and a later try of the order finds it done.
    const building = buildImage(image ?? (size.gpu ? settings.image : settings.cpu_image));
    const { imageId } = await waitAtMost(CALL_TIMEOUT_MS, building, 'The image is still being built.', 'preparing');

    const seconds = lifeEndsAt === null ? LONGEST_LIFE_SECONDS : Math.ceil((lifeEndsAt - Date.now()) / 1000);
    if (seconds <= 0) throw new ProviderError('invalid', "The order's time is over.");
    const milliCpu = size.cores * 1000;
    const memoryMb = size.memoryGib * 1024;
    return {
      appId,
      tags: [{ tagName: NAME_TAG, tagValue: ref.name }],
      definition: {
        name: ref.name,
        imageId,
        entrypointArgs: ['/bin/sh', '-c', MAIN_PROCESS, 'merv', bootScript('root')],
        timeoutSecs: Math.min(seconds, LONGEST_LIFE_SECONDS),
        resources: {
          // Use above the request is billed too, so only a limit makes the price hold.
          milliCpu,
          milliCpuMax: milliCpu,
          memoryMb,
          memoryMbMax: memoryMb,
          gpuConfig: { gpuType: size.gpu?.type, count: size.gpuCount },
        },
        networkAccess: { networkAccessType: OPEN_NETWORK },
        openPorts: { ports: [{ port: SSH_PORT, unencrypted: true }] },
      },
    };
  };
}
