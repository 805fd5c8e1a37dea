import { z } from 'zod';
import type { Endpoint } from '../../contract/machine';

interface SshSettings {
  ssh_port: number;
  ssh_user: string;
}

/** A port of a shared host that leads to a port of one machine on it. */
export const PortForward = z.object({ internal_port: z.number(), external_port: z.number() });
export type PortForward = z.infer<typeof PortForward>;

/** Where SSH answers on a machine with an address of its own. Null while it has none. */
export function directEndpoint(host: string | null | undefined, settings: SshSettings): Endpoint | null {
  return host ? { host, port: settings.ssh_port, user: settings.ssh_user } : null;
}

/** Where SSH answers on a machine that may sit behind its host's port forwarding. */
export function forwardedEndpoint(
  host: string | null | undefined,
  forwards: PortForward[] | null | undefined,
  settings: SshSettings,
): Endpoint | null {
  const forward = forwards?.find((each) => each.internal_port === settings.ssh_port);
  if (!forward) return directEndpoint(host, settings);
  // The outer port is 0 until the host has chosen one.
  return host && forward.external_port ? { host, port: forward.external_port, user: settings.ssh_user } : null;
}
