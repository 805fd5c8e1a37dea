import { Refusal } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import { type FileRow, isDownloadable } from '../../store/records/files';
import { type Named, pathBytes } from '../../store/saves/manifest';
import type { Sealer } from '../../store/seal';

type FileUse = 'download' | 'upload';

const optional = (part: string | undefined): string[] => (part === undefined ? [] : [part]);

/** URLs that need no key. Each is signed for one use of one thing. */
export class Links {
  constructor(
    readonly base: string,
    private readonly sealer: Sealer,
  ) {}

  wait(uid: string, label: string): string {
    return `${this.base}/wait/${uid}/${label}/${this.sealer.sign('wait', uid, label)}`;
  }

  isValidWaitUrl(uid: string, label: string, signature: string): boolean {
    return this.sealer.verify(signature, 'wait', uid, label);
  }

  download(file: FileRow): string | null {
    return isDownloadable(file) ? this.signFileUrl('download', file.id) : null;
  }

  /** For one file of a folder. Its path is signed too, so the URL gives no other. */
  downloadEntry(file: FileRow, entry: Named): string {
    const path = pathBytes(entry).toString('base64url');
    return `${this.signFileUrl('download', file.id, path)}?file=${path}`;
  }

  upload(file: FileRow): string {
    return this.signFileUrl('upload', file.id);
  }

  requireValidFileUrl(
    use: FileUse,
    { id, until, signature }: Record<'id' | 'until' | 'signature', string>,
    path?: string,
  ): void {
    if (!this.sealer.verify(signature, use, id, until, ...optional(path))) {
      throw new Refusal('forbidden', 'This URL is not valid. Use it exactly as it was given.');
    }
    if (Date.now() > Number(until) * 1000) throw new Refusal('forbidden', 'This URL has expired. Ask for a new one.');
  }

  private signFileUrl(use: FileUse, id: string, path?: string): string {
    const until = String(Math.floor((Date.now() + LIMITS.signedUrlMs) / 1000));
    return `${this.base}/${use}/${id}/${until}/${this.sealer.sign(use, id, until, ...optional(path))}`;
  }
}
