import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { GiB } from '../../../contract/limits';
import { downloadBytes, packArchive, tarBytes } from '../../../store/saves/archive';

const file = (path: string, size: number) => ({ kind: 'file', path, size, mode: 0o644, modifiedMs: 1e12 });

async function* withBytes(entries, chunkBytes: number) {
  for (const entry of entries) {
    const content = Buffer.alloc(entry.size ?? 0, entry.path);
    const bytes = [];
    for (let start = 0; start < content.length; start += chunkBytes)
      bytes.push(content.subarray(start, start + chunkBytes));
    yield { entry, bytes };
  }
}

const pack = (entries, chunkBytes = 1 << 20) => buffer(packArchive(withBytes(entries, chunkBytes)));
const predictedBytes = (entries) => downloadBytes(entries.reduce((sum, entry) => sum + tarBytes(entry), 0));

test('a download has the same bytes in every release, however its files were cut up', async () => {
  const folder = { kind: 'folder', path: 'é', mode: 0o755, modifiedMs: -1 };
  const entries = [folder, file(`é/${'long'.repeat(40)}`, 200_000), file('empty', 0), file('x'.repeat(100), 512)];
  for (const chunkBytes of [1000, 1 << 20]) {
    const archive = await pack(entries, chunkBytes);
    expect(archive.length).toBe(predictedBytes(entries));
    // Closed artifacts hold hashes like this one, so it may never change.
    expect(createHash('sha256').update(archive).digest('hex')).toBe(
      '31e611310c438d22118339df0113853582fa41a20473103d4a9cf3223679e6af',
    );
  }
});

test('a tar that ends exactly where a gzip block does is whole too', async () => {
  const entries = [file('a', 0xffff * 512 - 3 * 512)];
  const archive = await pack(entries);
  expect([archive.length, gunzipSync(archive).length]).toEqual([predictedBytes(entries), 0xffff * 512]);
});

test("tar reads the size of a file that is past its format's 8 GiB", async () => {
  async function* headerOnly() {
    yield { entry: file('huge', 300 * GiB), bytes: [] };
  }
  const input = await buffer(packArchive(headerOnly()));
  const listing = execFileSync('sh', ['-c', 'tar -tvzf - 2>/dev/null || true'], { input, encoding: 'utf8' });
  expect(listing).toContain(` ${300 * GiB} `);
});
