/** The SSH wire encoding (RFC 4251, section 5), as far as keys and certificates need it. */

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

export function uint64(value: number): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64BE(BigInt(value));
  return bytes;
}

/** Each value with its length in front. */
export function strings(...values: (string | Buffer)[]): Buffer {
  return Buffer.concat(values.flatMap((value) => [uint32(Buffer.byteLength(value)), Buffer.from(value)]));
}

/** The inverse of `strings`. Null if the bytes are cut short. */
export function readStrings(bytes: Buffer): Buffer[] | null {
  const values: Buffer[] = [];
  for (let at = 0; at < bytes.length; ) {
    if (at + 4 > bytes.length) return null;
    const end = at + 4 + bytes.readUInt32BE(at);
    if (end > bytes.length) return null;
    values.push(bytes.subarray(at + 4, end));
    at = end;
  }
  return values;
}
