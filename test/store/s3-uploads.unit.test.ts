import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { MiB } from '../../contract/limits';
import { PART_BYTES, S3Blobs } from '../../store/blobs/s3';
import { parseBlobUrl } from '../../store/urls';

/** An S3 that starts an upload and then refuses: its parts once three are waiting, and its abort at once. */
async function withRefusingS3(use: (blobs: S3Blobs, methods: string[]) => Promise<void>) {
  const methods: string[] = [];
  const waitingParts: (() => void)[] = [];
  const server = createServer(async (request, response) => {
    await once(request.resume(), 'end');
    methods.push(request.method ?? '');
    const refuse = (code: string) =>
      response.writeHead(403).end(`<Error><Code>${code}</Code><Message>MARKER</Message></Error>`);
    if (request.method === 'POST') response.end('<Result><UploadId>1</UploadId></Result>');
    else if (request.method === 'DELETE') refuse('AbortDenied');
    else if (waitingParts.push(() => refuse('PartDenied')) === 3) for (const answer of waitingParts) answer();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  const blobs = new S3Blobs(parseBlobUrl(`s3://key:secret@bucket?endpoint=http://127.0.0.1:${port}`));
  try {
    await use(blobs, methods);
  } finally {
    blobs.close();
    server.close();
  }
}

test('an upload reads no further ahead than its parts in flight, and its failure is not hidden by a failed abort', () =>
  withRefusingS3(async (blobs, methods) => {
    let bytesRead = 0;
    let sourceIsClosed = false;
    async function* endless() {
      try {
        for (; ; bytesRead += MiB) yield Buffer.alloc(MiB);
      } finally {
        sourceIsClosed = true;
      }
    }
    const error = await blobs.put('weights', endless()).catch((error) => error);
    expect(error).toMatchObject({ name: 'StoreFailed', message: expect.stringContaining('PartDenied') });
    expect(error.message).not.toContain('MARKER');
    expect(methods).toEqual(['POST', 'PUT', 'PUT', 'PUT', 'DELETE']);
    expect(bytesRead).toBeLessThan(4 * PART_BYTES);
    expect(sourceIsClosed).toBe(true);
  }));
