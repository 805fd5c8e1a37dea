import assert from 'node:assert/strict';
import fc from 'fast-check';
import { bytesToRead, cutPage } from '../../operations/jobs/log-page';

const SEEDED = { seed: 7, numRuns: 1000 };
const character = fc.constantFrom('a', '\n', '\0', 'é', '€', '模', '😀').map((text) => Buffer.from(text));
const badByte = fc.constantFrom(0x80, 0xbf, 0xc0, 0xc3, 0xe2, 0xed, 0xf0, 0xf7, 0xff).map((byte) => Buffer.of(byte));
const streamOf = (part) => fc.array(part, { maxLength: 30, size: 'max' }).map((parts) => Buffer.concat(parts));
const [text, anyBytes] = [streamOf(character), streamOf(fc.oneof(character, badByte))];
const small = fc.integer({ min: 1, max: 9 });

function page(stream: Buffer, range, { start = 0, end = stream.length } = {}) {
  const window = bytesToRead({ start, end }, range);
  const cut = cutPage({ start, end }, range, stream.subarray(window.start, window.end), end === stream.length);
  assert(cut.bytes.equals(stream.subarray(cut.start, cut.end)));
  assert(start <= cut.start && cut.start <= cut.end && cut.end <= end);
  return cut;
}

test('paging a stream while it grows skips, repeats and splits nothing', () => {
  const property = fc.property(anyBytes, small, small, (stream, limit, growth) => {
    let [offset, end, read] = [0, 0, ''];
    while (offset < stream.length) {
      end = Math.min(stream.length, end + growth);
      const cut = page(stream, { offset, limit }, { end });
      assert.equal(cut.start, offset);
      assert(cut.end - cut.start <= Math.max(limit, 4));
      if (end === stream.length) assert(cut.end > offset);
      [offset, read] = [cut.end, read + cut.bytes];
    }
    expect(read).toBe(String(stream));
  });
  fc.assert(property, SEEDED);
});

test('any range of any extent of good text has only whole characters', () => {
  const place = fc.nat(60);
  const range = fc.oneof(fc.record({ tail: place }), fc.record({ offset: place, limit: small }));
  const property = fc.property(text, range, place, place, (stream, range, one, other) => {
    const [start, end] = [one, other].map((at) => Math.min(at, stream.length)).sort((a, b) => a - b);
    const { bytes } = page(stream, range, { start, end });
    expect(String(bytes)).not.toContain('\uFFFD');
    if ('tail' in range) expect(bytes.length).toBeLessThanOrEqual(range.tail);
  });
  fc.assert(property, SEEDED);
});

test('an expired offset reads from the first whole character that is left', () => {
  const property = fc.property(text, fc.nat(60), small, (stream, expired, limit) => {
    const start = Math.min(expired, stream.length);
    let read = '';
    for (let offset = 0, turn = 0; offset < stream.length && turn < 200; turn++) {
      const cut = page(stream, { offset, limit }, { start });
      [offset, read] = [cut.end, read + cut.bytes];
    }
    expect(read).toBe(String(stream.subarray(start)).replace(/^\uFFFD+/, ''));
  });
  fc.assert(property, SEEDED);
});
