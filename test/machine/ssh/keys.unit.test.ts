import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { Refusal } from '../../../contract/errors';
import { blobToKey, fingerprint, keyToBlob, normalizePublicKey } from '../../../machine/ssh/public-key';
import { readStrings, strings } from '../../../machine/ssh/wire';
import { anyText } from '../any-text';
import { keys, useMachines } from '../machines';

fc.configureGlobal({ seed: 20, numRuns: 300 });
const { root, callerKey } = useMachines();

function keygen(flag: string, text: string) {
  writeFileSync(join(root, 'subject'), text, { mode: 0o600 });
  return execFileSync('ssh-keygen', [flag, '-f', join(root, 'subject')], { encoding: 'utf8' });
}

describe('public keys', () => {
  let all: string[];
  let privateKey: string;

  beforeAll(async () => {
    const made = await Promise.all(
      ['ed25519', 'ecdsa -b 256', 'ecdsa -b 384', 'ecdsa -b 521', 'rsa -b 2048'].map((type) => callerKey(`-t ${type}`)),
    );
    const onToken = (type: string, i: number) =>
      blobToKey(strings(type, ...readStrings(keyToBlob(made[i].publicKey)).slice(1), 'ssh:'));
    all = [
      ...made.map(({ publicKey }) => publicKey),
      onToken('sk-ssh-ed25519@openssh.com', 0),
      onToken('sk-ecdsa-sha2-nistp256@openssh.com', 1),
    ];
    privateKey = readFileSync(made[0].path, 'utf8');
  });

  test("ssh-keygen accepts every type's certificate, for that key and that lease alone", () => {
    for (const key of all) {
      expect(keygen('-l', key)).toContain(fingerprint(key));
      const { certificate, expiresAt } = keys.certify('sbx_1', normalizePublicKey(key));
      const listed = keygen('-L', certificate);
      expect(listed).toContain('user certificate');
      expect(listed).toContain(`-CERT ${fingerprint(key)}`);
      expect(listed).toContain(`Signing CA: ED25519 ${fingerprint(keys.authority('sbx_1').publicKey)}`);
      expect(listed).toMatch(/Principals: \s+sbx_1\s+Critical Options: \(none\)/);
      expect(expiresAt).toBeLessThan(Date.now() + 3_600_000);
    }
  });

  test('derived keys are ones that OpenSSH reads, and no two are the same', () => {
    const pairs = ['sbx_1', 'sbx_2'].flatMap((uid) => [keys.service(uid), keys.bootHost(uid), keys.authority(uid)]);
    for (const pair of pairs) expect(keygen('-y', pair.privateKey()).trim()).toBe(pair.publicKey);
    expect(new Set(pairs.map(({ publicKey }) => publicKey)).size).toBe(6);
  });

  test('any comment, spacing and wrapping gives the same key', () => {
    const space = fc.constantFrom(' ', '\t', '\n', '\r\n', '  \r\n  ', '\u00a0');
    const comment = fc.oneof(anyText, fc.constantFrom('my private key', 'ssh-rsa backup', `"it's" me@host`));
    fc.assert(
      fc.property(
        fc.constantFrom(...all),
        space,
        fc.integer({ min: 8, max: 400 }),
        comment,
        (key, gap, width, text) => {
          const [type, base64] = key.split(' ');
          const wrapped = base64.match(new RegExp(`.{1,${width}}`, 'g')).join(gap);
          expect(normalizePublicKey(['', type, wrapped, text, ''].join(gap))).toBe(key);
        },
      ),
    );
    for (const typed of [`"${all[0]}"`, `\uFEFF${all[0]}`, `${all[0]}\\n`, all[0].replace('ssh-', 'SSH-')]) {
      expect(normalizePublicKey(typed)).toBe(all[0]);
    }
  });

  test('a key that lost its end is refused, whatever its comment', () => {
    fc.assert(
      fc.property(fc.constantFrom(...all), fc.integer({ min: 3, max: 40 }), (key, lost) => {
        expect(() => normalizePublicKey(`${key.slice(0, -lost)} ${'a'.repeat(lost)}@laptop`)).toThrow('cut short');
      }),
    );
  });

  test('damage gives a refusal or a key, and never another error', () => {
    fc.assert(
      fc.property(fc.constantFrom(...all), fc.nat(200), fc.nat(8), anyText, (key, at, length, text) => {
        let result: string;
        try {
          result = normalizePublicKey(key.slice(0, at) + text + key.slice(at + length));
        } catch (error) {
          return error instanceof Refusal;
        }
        return normalizePublicKey(result) === result;
      }),
    );
  });

  test('what is not one public key is refused by name, and not echoed', async () => {
    const secret = privateKey.split('\n')[3];
    for (const [input, cause] of [
      [privateKey, 'private key'],
      [privateKey.split('\n').slice(1, -2).join(''), 'private key'],
      [`-----BEGIN RSA PRIVATE KEY-----\n${secret}`, 'private key'],
      ['~/.ssh/id_ed25519.pub', 'a path'],
      [`${all[0]}\n${all[1]}`, '2 keys'],
      [keys.certify('sbx_1', all[0]).certificate, 'certificate'],
      ['ssh-dss AAAAB3NzaC1kc3M=', 'not supported'],
      ['', 'not an OpenSSH public key'],
    ]) {
      expect(() => normalizePublicKey(input)).toThrow(cause);
      expect(() => normalizePublicKey(input)).not.toThrow(secret);
    }
    await expect(callerKey('-t rsa -b 1024')).rejects.toThrow('2048 bits');
  });
});
