import { execFileSync } from 'node:child_process';
import { readScript } from '../../../machine/runner/scripts';

test.each([
  ['123456789', '1700000000123'],
  ['089000000', '1700000000089'],
  ['89000000', '1700000000089'],
  ['000000009', '1700000000000'],
  ['000000000', '1700000000000'],
  ['0', '1700000000000'],
])('when date gives the nanoseconds as %s, the time is %s', (nanoseconds, milliseconds) => {
  const script = `date() { echo 1700000000 ${nanoseconds}; }\n${readScript('clock.sh')}\nread_clock; echo "$now"`;
  expect(execFileSync('sh', ['-c', script], { encoding: 'utf8' })).toBe(`${milliseconds}\n`);
});
