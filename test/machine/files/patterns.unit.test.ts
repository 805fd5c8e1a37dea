import { covers } from '../../../machine/files/paths';
import { matchesPattern, pickMatches } from '../../../machine/files/patterns';

test.each([
  ['*.csv', ['a.csv', '-a b\n.csv'], ['d/a.csv', '.a.csv', 'a.csv.bak']],
  ['step-?/w', ['step-1/w', 'step-模/w', 'step-😀/w'], ['step-10/w', 'step-/w']],
  ['**/*.png', ['a.png', 'x/y/a.png', 'x/data/a.png'], ['data/a.png', '.git/a.png', 'x/.cache/a.png']],
  ['data/**/a', ['data/a', 'data/x/y/a'], ['a']],
  ['.env*', ['.env', '.env.local'], ['x.env']],
  ['[ab]{c}\\*', ['[ab]{c}\\d'], ['ac']],
  [`${'*a'.repeat(40)}b`, [`${'a'.repeat(40)}b`], ['a'.repeat(250)]],
])('the pattern %j', (pattern, matching, others) => {
  expect([...matching, ...others].filter((path) => matchesPattern(pattern, path))).toEqual(matching);
});

test('a folder that matches stands for all that is in it', () => {
  expect(pickMatches('out/**', ['out/b', 'out/a', 'out/a/x'])).toEqual(['out/a', 'out/b']);
  expect([covers('step-*', 'step-1/.w'), covers('step-*', 'other/step-1')]).toEqual([true, false]);
});
