import { accessSync, constants } from 'node:fs';
import which from 'which';
import { ProviderError } from '../provider';
import { readIfPresent } from './life';
import { findIp, tryOwnNetwork } from './network';
import { isRoot, machinePrograms, program, run } from './programs';
import { bubblewrapArguments } from './sandbox';

const TUN_DEVICE = '/dev/net/tun';

/** Only success is kept, so a remedy needs no restart. */
const hasWorked = { namespaces: false, network: false };

/** Throws the remedy if this computer cannot run machines. */
export async function requireWorkingHost({ hasOwnNetwork }: { hasOwnNetwork: boolean }): Promise<void> {
  if (!hasWorked.namespaces) await requireNamespaces();
  hasWorked.namespaces = true;
  if (!hasOwnNetwork || hasWorked.network) return;
  await tryOwnNetwork().catch((error) => {
    throw new ProviderError(
      'invalid',
      `Local machines are off, because they cannot get a network of their own: ${describeNetworkFault(error)} ` +
        "Or set MERV_LOCAL_NETWORK=host, which lets their jobs reach this computer's ports, Temporal's among them.",
    );
  });
  hasWorked.network = true;
}

function describeNetworkFault({ stderr, message }: Error & { stderr?: string }): string {
  if (!which.sync('pasta', { nothrow: true })) return 'pasta is not on the PATH. Install the package passt.';
  if (!findIp()) return 'ip is not on the PATH. Install the package iproute2, which Fedora calls iproute.';
  try {
    accessSync(TUN_DEVICE, constants.R_OK | constants.W_OK);
  } catch {
    return `this user cannot open ${TUN_DEVICE}. Most systems give it mode 0666.`;
  }
  const lastLine = (stderr || message).trim().split('\n').at(-1);
  return `pasta failed (${lastLine?.slice(0, 120)}). Mend that.`;
}

async function requireNamespaces(): Promise<void> {
  if (process.platform !== 'linux') {
    throw new ProviderError(
      'invalid',
      'The local provider needs Linux namespaces: run the service in a Linux virtual machine, or use a cloud provider.',
    );
  }
  // Each of these throws if a program is missing.
  program('flock');
  await machinePrograms();
  await run(program('bwrap'), bubblewrapArguments(['--perms', '1777', '--tmpfs', '/run'], ['/bin/true'])).catch(
    (error) => {
      throw new ProviderError('invalid', describeRemedy(String(error.stderr || error.message)));
    },
  );
}

function describeRemedy(complaint: string): string {
  const setting = 'apparmor_restrict_unprivileged_userns';
  const isRestricted = readIfPresent(`/proc/sys/kernel/${setting}`)?.trim() === '1';
  if (isRestricted && !isRoot()) {
    return `AppArmor forbids the user namespaces that the local provider needs. Allow them with: sudo sysctl -w kernel.${setting}=0`;
  }
  const cause = complaint.trim().split('\n')[0];
  return `The local provider cannot make namespaces here (${cause}). It needs bubblewrap 0.5 or later and user namespaces, or a privileged container.`;
}
