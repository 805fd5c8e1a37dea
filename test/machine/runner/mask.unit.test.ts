import fc from 'fast-check';
import { maskSecrets, partialSecretLength, secretSpellings } from '../../../machine/runner/mask';

test('output that is masked as it comes, in any pieces, is the same as when it is masked whole', () => {
  const letters = (minLength: number, maxLength: number) =>
    fc.string({ unit: fc.constantFrom('a', 'b', 'é'), minLength, maxLength }).map((each) => Buffer.from(each));
  const property = fc.property(
    letters(0, 30),
    fc.array(letters(1, 4), { minLength: 1, maxLength: 3 }),
    fc.nat(60),
    (log, secrets, cut) => {
      const [whole, soFar] = [maskSecrets(log, secrets), log.subarray(0, cut)];
      const certain = soFar.length - partialSecretLength(soFar, secrets);
      expect(maskSecrets(soFar, secrets).subarray(0, certain)).toEqual(whole.subarray(0, certain));
      expect([whole.length, secrets.some((secret) => whole.includes(secret))]).toEqual([log.length, false]);
    },
  );
  fc.assert(property, { seed: 8, numRuns: 1000 });
});

test('a blank secret that is already stored masks nothing', () => {
  expect(maskSecrets(Buffer.from('log'), secretSpellings([''])).toString()).toBe('log');
});
