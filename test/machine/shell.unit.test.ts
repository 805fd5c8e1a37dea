import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { assignments, quoteWords } from '../../machine/shell';
import { anyText } from './any-text';

fc.configureGlobal({ seed: 20, numRuns: 300 });

test.each(['sh', 'bash'])('%s reads any quoted text back as it was', (shell) => {
  const texts = fc.array(
    anyText.map((text) => text.replaceAll('\0', '')),
    { minLength: 20, maxLength: 40 },
  );
  fc.assert(
    fc.property(texts, ([value, ...rest]) => {
      const script = `${assignments({ value })}; printf '%s\\0' "$value" ${quoteWords(rest)}`;
      expect(execFileSync(shell, ['-c', script], { encoding: 'utf8' }).split('\0')).toEqual([value, ...rest, '']);
    }),
    { numRuns: 30 },
  );
});
