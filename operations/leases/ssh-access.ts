import type { SshAccess } from '../../contract/lease';
import type { MachineAccess } from '../../contract/machine';
import { iso } from '../../contract/time';
import type { Sample } from '../../contract/usage';
import { knownHostsLine, sshCommand } from '../../machine/ssh/command-lines';
import { fingerprint, normalizePublicKey } from '../../machine/ssh/public-key';
import { findDefinition } from '../../providers/clouds';
import type { Lease } from '../../store/records/leases';
import type { ServiceContext } from '../context';
import type { RefreshedLease } from './current-state';

/** The parts of a request that decide which key a certificate is for. */
export interface CertificateSubject {
  experiment_id?: string;
  public_key?: string;
}

export interface LeaseAccess {
  lease: RefreshedLease;
  subject: CertificateSubject;
  /** Only while the machine is running. Null if there is no key to certify. */
  ssh?: SshAccess | null;
  /** Only while it is running, and has a fresh sample. */
  usage?: Sample;
  /** Only while it is not running: its provider's machines are ready within moments. */
  bootsAtOnce?: boolean;
}

/** Call this first in an operation, so that a bad key is refused before anything has changed. */
export function normalizeSubject({ experiment_id, public_key }: CertificateSubject): CertificateSubject {
  return { experiment_id, public_key: public_key === undefined ? undefined : normalizePublicKey(public_key) };
}

/** A running machine gives a certificate now. One that is still starting keeps the key for the first certificate. */
export async function grantAccess(
  context: ServiceContext,
  lease: RefreshedLease,
  subject: CertificateSubject,
): Promise<LeaseAccess> {
  if (lease.status === 'running') {
    const usage = (await context.store.samples.latest([lease.id])).get(lease.id);
    return { lease, subject, usage, ssh: await issueCertificate(context, lease, subject) };
  }
  if (lease.status === 'provisioning') await chooseAndRememberKey(context, lease, subject);
  return { lease, subject, bootsAtOnce: findDefinition(lease.provider)?.bootsAtOnce };
}

/** Null if neither the request nor an earlier one gave a key. */
export async function issueCertificate(
  context: ServiceContext,
  runningLease: Lease,
  subject: CertificateSubject,
): Promise<SshAccess | null> {
  const access = runningLease.access as MachineAccess;
  const publicKey = await chooseAndRememberKey(context, runningLease, subject);
  if (!publicKey) return null;
  const { certificate, expiresAt } = context.keys.certify(runningLease.id, publicKey);
  return {
    host: access.host,
    port: access.port,
    user: access.user,
    certificate,
    certificate_expires_at: iso(expiresAt),
    key_fingerprint: fingerprint(publicKey),
    host_public_key: access.hostKey,
    known_hosts: knownHostsLine(access),
    command: sshCommand(access),
  };
}

/** The request's key, else the one that the named experiment last gave, else any that rented the machine. */
async function chooseAndRememberKey(
  { store }: ServiceContext,
  lease: Lease,
  { experiment_id, public_key }: CertificateSubject,
): Promise<string> {
  if (experiment_id === undefined) return public_key ?? lease.public_key;
  const attachment = await store.attachments.find(lease.id, experiment_id);
  const lastGiven = attachment?.public_key;
  if (public_key && public_key !== lastGiven)
    await store.attachments.rememberKey(lease.state, experiment_id, public_key);
  return public_key ?? lastGiven ?? lease.public_key;
}
