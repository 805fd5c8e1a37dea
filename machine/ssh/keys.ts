import { createPrivateKey, createPublicKey, hkdfSync, type KeyObject, randomBytes, sign } from 'node:crypto';
import { blobToKey, keyToBlob, readKeyType } from './public-key';
import { strings, uint32, uint64 } from './wire';

const ED25519 = 'ssh-ed25519';
/** What stands before the 32 bytes of the seed in an Ed25519 private key's DER form. */
const PKCS8_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex');
const CERTIFICATE_LIFE_MS = 55 * 60_000;
/** Covers a machine whose clock is behind. */
const BACKDATE_MS = 5 * 60_000;
const USER_CERTIFICATE = 1;
const PERMISSIONS = ['permit-agent-forwarding', 'permit-port-forwarding', 'permit-pty'];

/** An Ed25519 key pair that is made from a seed. */
class KeyPair {
  readonly publicKey: string;
  private readonly key: KeyObject;
  private readonly point: Buffer;

  constructor(private readonly seed: Buffer) {
    this.key = createPrivateKey({ key: Buffer.concat([PKCS8_PREFIX, seed]), format: 'der', type: 'pkcs8' });
    this.point = createPublicKey(this.key).export({ format: 'der', type: 'spki' }).subarray(-32);
    this.publicKey = blobToKey(strings(ED25519, this.point));
  }

  /** In OpenSSH's own file format, and always the same bytes. */
  privateKey(): string {
    const fields = strings(ED25519, this.point, Buffer.concat([this.seed, this.point]), '');
    // Two equal numbers, by which OpenSSH checks a passphrase. It makes them at random, but any will do.
    const checkNumbers = Buffer.concat([uint32(0), uint32(0)]);
    // The bytes 1, 2, 3 and so on fill the last block of eight.
    const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7]).subarray(0, (8 - (fields.length % 8)) % 8);
    const file = Buffer.concat([
      Buffer.from('openssh-key-v1\0'),
      strings('none', 'none', ''), // No cipher, no key derivation, and no options for it.
      uint32(1), // The number of keys.
      strings(keyToBlob(this.publicKey), Buffer.concat([checkNumbers, fields, padding])),
    ]);
    const lines = file.toString('base64').replace(/.{1,70}/g, '$&\n');
    return `-----BEGIN OPENSSH PRIVATE KEY-----\n${lines}-----END OPENSSH PRIVATE KEY-----\n`;
  }

  sign(bytes: Buffer): Buffer {
    return strings(ED25519, sign(null, bytes, this.key));
  }
}

/** A lease's keys are derived from the master key: there is nothing to store, and a retried order sends the same. */
export class Keys {
  /** Starts the name of every machine of this deployment, and of no other's. */
  readonly namePrefix: string;

  constructor(private readonly masterKey: string) {
    this.namePrefix = `merv-${this.derive('deployment mark').toString('hex', 0, 4)}-`;
  }

  /** A lease that fails over to another offer orders under a new name. */
  machineName(uid: string, attempt = 1): string {
    const name = this.namePrefix + uid.slice('sbx_'.length);
    return attempt > 1 ? `${name}-${attempt}` : name;
  }

  /** The inverse of `machineName`. */
  leaseIdFromName(machineName: string): string {
    return `sbx_${machineName.slice(this.namePrefix.length).split('-')[0]}`;
  }

  /** What the service logs in with. ssh2 cannot use a certificate. */
  service(uid: string): KeyPair {
    return new KeyPair(this.derive(`service key ${uid}`));
  }

  /** The host key that a machine boots with. It travels in user data, so it is replaced at the first login. */
  bootHost(uid: string): KeyPair {
    return new KeyPair(this.derive(`boot host key ${uid}`));
  }

  /** Signs the certificates with which callers log in. */
  authority(uid: string): KeyPair {
    return new KeyPair(this.derive(`certificate authority ${uid}`));
  }

  /** A user certificate (OpenSSH's PROTOCOL.certkeys) that only this lease's machine accepts. */
  certify(uid: string, publicKey: string): { certificate: string; expiresAt: number } {
    const authority = this.authority(uid);
    const keyType = readKeyType(publicKey);
    const type = `${keyType.replace('@openssh.com', '')}-cert-v01@openssh.com`;
    const now = Math.floor(Date.now() / 1000) * 1000;
    const expiresAt = now + CERTIFICATE_LIFE_MS;
    const nonce = randomBytes(32);
    const keyFields = keyToBlob(publicKey).subarray(strings(keyType).length);
    const extensions = strings(...PERMISSIONS.flatMap((name) => [name, '']));
    const body = Buffer.concat([
      strings(type, nonce),
      keyFields,
      uint64(now), // The serial number.
      uint32(USER_CERTIFICATE),
      strings(uid), // The key's id, which sshd logs.
      strings(strings(uid)), // The list of principals.
      uint64((now - BACKDATE_MS) / 1000),
      uint64(expiresAt / 1000),
      strings(''), // No critical options.
      strings(extensions),
      strings(''), // Reserved.
      strings(keyToBlob(authority.publicKey)),
    ]);
    const signed = Buffer.concat([body, strings(authority.sign(body))]);
    return { certificate: `${type} ${signed.toString('base64')}`, expiresAt };
  }

  private derive(purpose: string): Buffer {
    return Buffer.from(hkdfSync('sha256', this.masterKey, 'merv-sandboxes', purpose, 32));
  }
}
