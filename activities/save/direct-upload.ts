import { subtle } from 'node:crypto';
import { crc32 } from 'node:zlib';
import type { Facts, PathKey } from '../../machine/files/facts';
import type { Part } from '../../store/saves/manifest';
import type { Transfer } from './transfer';

/** Has the machine put ranges of large files into the bucket itself, for as long as that works. */
export class DirectUpload {
  private hasFailed = false;

  constructor(private readonly transfer: Transfer) {}

  get isPossible(): boolean {
    return !this.hasFailed && this.transfer.writer.packs.signedUrls !== undefined;
  }

  /**
   * Fills `bytes` from the bucket's copy, since a project's other saves will trust the file's hash and so it is never
   * taken on a machine's word. Null if the range has to come over SSH after all.
   */
  send(key: PathKey, offset: number, bytes: Buffer): Promise<{ part: Part; after: Facts | undefined } | null> {
    const { writer, session } = this.transfer;
    const { length } = bytes;
    return writer.fillNewPack(async (pack) => {
      const url = await writer.packs.signedUrls?.toPut(writer.packs.key(pack), length);
      const sent = url === undefined ? undefined : await session.putRange(key, { offset, length }, url);
      if (!sent?.sha256) {
        this.hasFailed = true;
        return null;
      }
      const stored = await writer.packs.readUnchecked(pack, length);
      const sha256 = Buffer.from(await subtle.digest('SHA-256', stored)).toString('hex');
      if (stored.length < length || sha256 !== sent.sha256) return null;
      stored.copy(bytes);
      return { part: { pack, offset: 0, length, crc32: crc32(stored) }, after: sent.after };
    });
  }
}
