import { createHash, ECDH } from 'node:crypto';
import { invalid } from '../../contract/errors';
import { readStrings } from './wire';

/** Whether the fields that follow a key's type name are sound. */
type Check = (fields: Buffer[]) => boolean;

const ED25519_BYTES = 32;
/** The first byte of an elliptic curve's point when both its coordinates follow. */
const UNCOMPRESSED_POINT = 4;
/** OpenSSH's largest, 16,384 bits, with the zero that keeps the number positive. */
const LONGEST_RSA_MODULUS_BYTES = 2049;
const SHORTEST_RSA_BITS = 2048;
const MOST_WRAPPED_PIECES = 400;

const isEd25519: Check = ([point]) => point?.length === ED25519_BYTES;

const isRsa: Check = ([exponent, modulus]) => {
  if (!exponent?.length || !modulus?.length) return false;
  const isPositive = modulus.readInt8() >= 0;
  return isPositive && modulus.length <= LONGEST_RSA_MODULUS_BYTES;
};

function isEcdsa(sshCurve: string, nodeCurve: string): Check {
  return ([statedCurve, point]) => {
    if (statedCurve?.toString() !== sshCurve || point?.[0] !== UNCOMPRESSED_POINT) return false;
    try {
      // This throws for a point that is not on the curve.
      ECDH.convertKey(point, nodeCurve);
      return true;
    } catch {
      return false;
    }
  };
}

const KEY_TYPES = new Map<string, { fieldCount: number; isSound: Check }>([
  ['ssh-ed25519', { fieldCount: 1, isSound: isEd25519 }],
  ['ssh-rsa', { fieldCount: 2, isSound: isRsa }],
  ['ecdsa-sha2-nistp256', { fieldCount: 2, isSound: isEcdsa('nistp256', 'prime256v1') }],
  ['ecdsa-sha2-nistp384', { fieldCount: 2, isSound: isEcdsa('nistp384', 'secp384r1') }],
  ['ecdsa-sha2-nistp521', { fieldCount: 2, isSound: isEcdsa('nistp521', 'secp521r1') }],
  ['sk-ssh-ed25519@openssh.com', { fieldCount: 2, isSound: isEd25519 }],
  ['sk-ecdsa-sha2-nistp256@openssh.com', { fieldCount: 3, isSound: isEcdsa('nistp256', 'prime256v1') }],
]);

/** The last is how the body of an OpenSSH private key starts, for one that was pasted without its first line. */
const PRIVATE_KEY = /PRIVATE\s+KEY(\s+BLOCK)?\s?--|PuTTY-User-Key-File|b3BlbnNzaC1rZXktdjE/i;
const CERTIFICATE = /-cert-v01@openssh\.com\s+AAAA/;
/** A type's name and the space after it. Every key's base64 starts with AAAA. */
const KEY_START = /(?<![\w@.-])((?:sk-)?(?:ssh|ecdsa)-[\w@.-]+)\s+(?=AAAA)/gi;
const PATH = /^[~./\\]|^[a-z]:\\|\.pub$|^id_\w+$/i;
/** Base64, and then perhaps the quotes or the written-out line end that it was pasted with. */
const KEY_PIECE = /^([A-Za-z0-9+/=]+)(?:\\[rn]|["'`,;])*$/;

const EXAMPLE = 'Send the text of one .pub file, such as "ssh-ed25519 AAAA...".';

/**
 * Reads one OpenSSH public key, however it was pasted, and gives it as `<type> <base64>`.
 * No refusal repeats the input, which may be a private key.
 */
export function normalizePublicKey(input: string, field = 'public_key'): string {
  if (PRIVATE_KEY.test(input)) {
    throw invalid(field, `this is a private key, which must stay with you. It was not stored. ${EXAMPLE}`);
  }
  if (CERTIFICATE.test(input)) throw invalid(field, `this is a certificate, not a key. ${EXAMPLE}`);

  const starts = [...input.matchAll(KEY_START)];
  const [start] = starts;
  if (!start) {
    const problem = PATH.test(input.trim()) ? 'this is a path, not a key' : 'this is not an OpenSSH public key';
    throw invalid(field, `${problem}. ${EXAMPLE}`);
  }
  if (starts.length > 1) throw invalid(field, `this holds ${starts.length} keys, and only one is taken. ${EXAMPLE}`);

  const type = (start[1] ?? '').toLowerCase();
  if (!KEY_TYPES.has(type)) {
    throw invalid(field, 'this key type is not supported. Use ed25519, ECDSA, or RSA of 2048 bits or more.');
  }
  const blob = unwrapKey(type, input.slice(start.index + start[0].length));
  if (!blob) throw invalid(field, `this key is cut short or damaged. ${EXAMPLE}`);
  if (type === 'ssh-rsa' && countRsaBits(blob) < SHORTEST_RSA_BITS) {
    throw invalid(field, 'an RSA key needs 2048 bits or more. Make a new one with `ssh-keygen -t ed25519`.');
  }
  return `${type} ${blob.toString('base64')}`;
}

/** A wrapped key comes in pieces. It ends where they first make a whole key, and the rest is its comment. */
function unwrapKey(type: string, text: string): Buffer | null {
  let base64 = '';
  for (const word of text.split(/\s+/, MOST_WRAPPED_PIECES)) {
    const piece = KEY_PIECE.exec(word)?.[1];
    // A comment such as "me@laptop" must not complete a key that lost its end.
    if (!piece) return null;
    base64 += piece;
    const blob = Buffer.from(base64, 'base64');
    if (isWholeKey(type, blob)) return blob;
  }
  return null;
}

function isWholeKey(type: string, blob: Buffer): boolean {
  const [name, ...fields] = readStrings(blob) ?? [];
  const rules = KEY_TYPES.get(type);
  return name?.toString() === type && fields.length === rules?.fieldCount && rules.isSound(fields);
}

function countRsaBits(blob: Buffer): number {
  const [_type, _exponent, modulus] = readStrings(blob) ?? [];
  return BigInt(`0x${modulus?.toString('hex')}`).toString(2).length;
}

export const keyToBlob = (key: string): Buffer => Buffer.from(key.split(' ')[1] ?? '', 'base64');

export const readKeyType = (key: string): string => key.split(' ')[0] ?? '';

export const blobToKey = (blob: Buffer): string => `${readStrings(blob)?.[0]} ${blob.toString('base64')}`;

/** As `ssh-keygen -l` prints it. */
export const fingerprint = (key: string): string =>
  `SHA256:${createHash('sha256').update(keyToBlob(key)).digest('base64').replace(/=+$/, '')}`;
