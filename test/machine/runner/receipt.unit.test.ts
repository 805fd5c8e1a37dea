import fc from 'fast-check';
import { parseReceipt } from '../../../machine/runner/receipt';
import { Runner } from '../../../machine/runner/runner';
import { anyText } from '../any-text';

fc.configureGlobal({ seed: 20, numRuns: 300 });

describe('receipts from a hostile machine', () => {
  const GOOD =
    'receipt 2 label=train kind=run phase=ended reason=exit code=0 leftovers=0 started=1000 finished=3000 dropped=0 ' +
    'stdout_start=0 stdout_end=6 stderr_start=0 stderr_end=0 kill_at=9000 now=4000';
  const word = fc.oneof(
    anyText,
    fc.constantFrom('', '-', '0', '-1', '256', '1e3', '9'.repeat(20), 'running', 'lost', '..'),
  );
  const damaged = fc.array(fc.tuple(fc.nat(17), word, fc.boolean()), { maxLength: 3 }).map((edits) => {
    const fields = GOOD.split(' ');
    for (const [at, text, keepsName] of edits) {
      const name = keepsName ? (/^\w+=/.exec(fields[at] ?? '')?.[0] ?? '') : '';
      fields[at] = name + text;
    }
    return fields.join(' ');
  });

  test("times are moved to the service's clock", () => {
    expect(parseReceipt(GOOD, 100_000)).toMatchObject({
      startedAt: 97_000,
      killAt: 105_000,
      end: { code: 0, at: 99_000 },
    });
  });

  test('fields may come in any order, and unknown ones are ignored', () => {
    const fields = GOOD.split(' ').slice(2).reverse().join(' ');
    const line = `receipt 2 exit_code=9 constructor=x ${fields} note=code=7 empty=`;
    expect(parseReceipt(line, 100_000)).toEqual(parseReceipt(GOOD, 100_000));
    expect(parseReceipt(line)).not.toBeNull();
  });

  test('a line that lacks a known field, or has one twice, is no receipt', () => {
    for (const field of GOOD.split(' ').slice(2)) {
      expect(parseReceipt(GOOD.replace(` ${field}`, ''))).toBeNull();
      expect(parseReceipt(`${GOOD} ${field}`)).toBeNull();
    }
  });

  test.each([
    ['receipt 2', 'receipt 3'],
    ['label=train', 'label=..'],
    ['code=0', 'code='],
    ['code=0', 'code=-'],
    ['code=0', 'code=256'],
    ['reason=exit', 'reason=lost'],
    ['phase=ended', 'phase=running'],
    ['stdout_start=0', 'stdout_start=7'],
    ['now=4000', `now=${'9'.repeat(19)}`],
  ])('with %s changed to %s it is no receipt', (sound, unsound) => {
    expect(parseReceipt(GOOD.replace(sound, unsound))).toBeNull();
  });

  test('a damaged line is null or sound, and a success only if it says so', () => {
    fc.assert(
      fc.property(damaged, (line) => {
        const receipt = parseReceipt(line, 100_000);
        if (!receipt) return;
        const { label, phase, end, startedAt, stdout, stderr } = receipt;
        expect(label).toMatch(/^(?!\.+$)[\w.-]{1,128}$/);
        expect(end !== null).toBe(phase === 'ended');
        if (end?.cause === 'exit' && !end.code) expect(line).toMatch(/ phase=ended reason=exit code=0+ /);
        for (const time of [startedAt, end?.at ?? 0]) expect(time >= 0 && time <= 100_000).toBe(true);
        for (const { start, end } of [stdout, stderr]) expect(Number.isSafeInteger(end) && start <= end).toBe(true);
      }),
      { numRuns: 2000 },
    );
  });

  test('a watch finds the same receipts among noise, however the bytes are split', async () => {
    const line = fc.oneof(fc.constant(GOOD), fc.constant(`${'x'.repeat(3000)}${GOOD}`), damaged, anyText);
    await fc.assert(
      fc.asyncProperty(fc.array(line), fc.integer({ min: 7, max: 4000 }), async (lines, size) => {
        const text = `${lines.join('\n')}\n`;
        const chunks = `${text}${GOOD}`.match(new RegExp(`[^]{1,${size}}`, 'g'));
        const command = { stdout: { setEncoding: () => chunks }, exit: { stderr: '' } };
        const labels = [];
        const watching = async () => {
          for await (const event of new Runner({ follow: async () => command }).watch()) labels.push(event.label);
        };
        await expect(watching()).rejects.toThrow('The watch on the machine ended');
        expect(labels).toEqual(text.split('\n').flatMap((whole) => parseReceipt(whole)?.label ?? []));
      }),
      { numRuns: 100 },
    );
  });
});
