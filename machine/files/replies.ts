import { Refusal } from '../../contract/errors';
import { MiB } from '../../contract/limits';

const LONGEST_RECORD = MiB;

/** A machine can print anything. What the script would never print ends the save. */
export const malformedReply = (what: string): Refusal =>
  new Refusal('invalid_input', `The machine's answer about its files makes no sense (${what}).`);

/** Takes records and runs of bytes off a command's output. Text has one character for each byte. */
export class ReplyReader {
  private chunk: Buffer = Buffer.alloc(0);
  private position = 0;

  /** `chunks` must throw, not end, if the command is cut off. */
  constructor(private readonly chunks: AsyncIterator<Buffer>) {}

  /** The text up to the next NUL. */
  async record(): Promise<string> {
    let text = '';
    for (;;) {
      const end = this.chunk.indexOf(0, this.position);
      if (end >= 0) {
        text += this.chunk.toString('latin1', this.position, end);
        this.position = end + 1;
        return text;
      }
      text += this.chunk.toString('latin1', this.position);
      if (text.length > LONGEST_RECORD) throw malformedReply('a record has no end');
      await this.nextChunk();
    }
  }

  /** The records up to the next empty one. */
  async list(maxRecords: number): Promise<string[]> {
    const records: string[] = [];
    let length = 0;
    for (let record = await this.record(); record !== ''; record = await this.record()) {
      records.push(record);
      length += record.length;
      if (records.length > maxRecords || length > 16 * LONGEST_RECORD) throw malformedReply('a list is too long');
    }
    return records;
  }

  async bytes(length: number): Promise<Buffer> {
    if (this.position + length <= this.chunk.length) {
      this.position += length;
      return this.chunk.subarray(this.position - length, this.position);
    }
    const bytes = Buffer.allocUnsafe(length);
    let filled = 0;
    await this.stream(length, (piece) => {
      filled += piece.copy(bytes, filled);
    });
    return bytes;
  }

  /** Hands over the next `length` bytes in the pieces in which they arrive. */
  async stream(length: number, take: (piece: Buffer) => void): Promise<void> {
    for (let left = length; left > 0; ) {
      if (this.position === this.chunk.length) await this.nextChunk();
      const piece = this.chunk.subarray(this.position, this.position + left);
      this.position += piece.length;
      left -= piece.length;
      take(piece);
    }
  }

  private async nextChunk(): Promise<void> {
    const next = await this.chunks.next();
    if (next.done) throw malformedReply('it ends too soon');
    this.chunk = next.value;
    this.position = 0;
  }
}
