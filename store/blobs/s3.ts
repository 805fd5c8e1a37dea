import { randomUUID } from 'node:crypto';
import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import { Readable } from 'node:stream';
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  GetObjectCommand,
  PutObjectCommand,
  S3,
  type S3Client,
} from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { getSignedUrl } from '@aws-sdk/s3-request-presigner';
import pLimit from 'p-limit';
import type { Extent } from '../../contract/job';
import { MiB } from '../../contract/limits';
import { StoreFailed, StoreUnavailable } from '../errors';
import type { S3Target } from '../urls';
import type { Blobs, SignedUrls } from './blobs';
import { credentialsOfRole } from './role';

/** S3 takes at most 10,000 parts, so an object can have 78 GiB. */
export const PART_BYTES = 8 * MiB;
/** An upload holds this many parts in memory, whatever the size of the object. */
const PARTS_AT_ONCE = 3;
const REMOVALS_AT_ONCE = 8;

const CALL_TIMEOUT_MS = 10_000;
const LARGE_BODY_BYTES = MiB;
const LARGE_BODY_TIMEOUT_MS = 120_000;
/** Some servers copy the whole object to join its parts. */
const JOIN_PARTS_TIMEOUT_MS = 900_000;
const STALLED_DOWNLOAD_MS = 30_000;
/** Less than the time for which a dropped pack stays, so that a late upload cannot leave a blob that nothing names. */
const SIGNED_URL_SECONDS = 600;
/** Writes are charged for, so a ping tries them only this often. */
const RIGHTS_HOLD_MS = 60_000;

type S3Call<T> = (options: { abortSignal: AbortSignal }) => Promise<T>;

/** Keeps only the error's name, because a server's message can quote the request, with its key and signature. */
function toStoreError(error: unknown): Error {
  if (error instanceof StoreUnavailable) return error;
  const { name, code, $metadata } = error as NodeJS.ErrnoException & { $metadata?: { httpStatusCode?: number } };
  const status = $metadata?.httpStatusCode ?? 0;
  const connectionFailed = status < 300;
  const serverIsStruggling = status >= 500 || status === 429 || name === 'RequestTimeout';
  const roleIsBeingRenewed = name === 'ExpiredToken';
  if (connectionFailed || serverIsStruggling || roleIsBeingRenewed) {
    return new StoreUnavailable('blob store', name === 'AbortError' ? 'timed out' : (code ?? name));
  }
  return new StoreFailed(`S3 refused the call (${name}). Check the key, secret, bucket and region in MERV_BLOB_URL.`);
}

/** How long one of the requests that make up an upload may take. */
function uploadTimeoutMs(command: { input: { Body?: unknown; PartNumber?: number } }): number {
  if (command instanceof CompleteMultipartUploadCommand) return JOIN_PARTS_TIMEOUT_MS;
  const { Body, PartNumber } = command.input;
  const isPart = PartNumber !== undefined;
  const isLarge = Body instanceof Uint8Array && Body.length > LARGE_BODY_BYTES;
  return isPart || isLarge ? LARGE_BODY_TIMEOUT_MS : CALL_TIMEOUT_MS;
}

/** Fails a download when S3 stops sending. Only the wait for S3 is timed, since a reader may be as slow as it likes. */
async function* failWhenStalled(body: Readable): AsyncIterable<Buffer> {
  const startTimer = (): NodeJS.Timeout => setTimeout(() => body.destroy(new Error('timed out')), STALLED_DOWNLOAD_MS);
  let timer = startTimer();
  try {
    for await (const chunk of body) {
      clearTimeout(timer);
      yield chunk;
      timer = startTimer();
    }
  } catch {
    throw new StoreUnavailable('blob store', 'a download broke off');
  } finally {
    clearTimeout(timer);
  }
}

/** For `catch`: turns the error of this name into null, and throws any other. */
function ignoring(name: string): (error: Error) => null {
  return (error) => {
    if (error.name === name) return null;
    throw error;
  };
}

/** Names the right that a call needs, if S3 refuses it. */
function needing<T>(right: string, call: Promise<T>): Promise<T> {
  return call.catch((error) => {
    throw error instanceof StoreFailed ? new StoreFailed(`${error.message} The call needs ${right}.`) : error;
  });
}

/** Blobs in an S3 bucket, on AWS or on any server that speaks its protocol. */
export class S3Blobs implements Blobs {
  readonly signedUrls?: SignedUrls;
  private readonly s3: S3;
  private readonly bucket: string;
  private readonly prefix: string;
  private rightsCheckedAt = 0;

  constructor({ credentials, region, endpoint, pathStyle, bucket, prefix }: S3Target, isDirect = false) {
    this.bucket = bucket;
    this.prefix = prefix;
    // Whatever is left out here, the SDK would take from its own variables and files, or ask a metadata address for.
    this.s3 = new S3({
      region,
      endpoint,
      forcePathStyle: pathStyle,
      credentials: typeof credentials === 'string' ? credentialsOfRole(credentials) : { ...credentials },
      maxAttempts: 3,
      retryMode: 'standard',
      defaultsMode: 'standard',
      ignoreConfiguredEndpointUrls: true,
      useFipsEndpoint: false,
      useDualstackEndpoint: false,
      authSchemePreference: ['sigv4'],
      // Many servers do not know the newer checksums, and the signature already covers the body.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      // With the SDK's 50 sockets, slow downloads would hold up every log.
      requestHandler: {
        httpAgent: new HttpAgent({ keepAlive: true }),
        httpsAgent: new HttpsAgent({ keepAlive: true }),
      },
    });
    if (!isDirect) return;
    const options = { expiresIn: SIGNED_URL_SECONDS };
    this.signedUrls = {
      toPut: (key, ContentLength) =>
        this.call(() => getSignedUrl(this.s3, new PutObjectCommand({ ...this.locate(key), ContentLength }), options)),
      toGet: (key) => this.call(() => getSignedUrl(this.s3, new GetObjectCommand(this.locate(key)), options)),
    };
  }

  /** A large source goes in parts. If it or S3 fails, `Upload` waits for the parts in flight and then aborts. */
  async put(key: string, source: AsyncIterable<Buffer> | Buffer[]): Promise<void> {
    const singleBuffer = Array.isArray(source) && source.length === 1 ? source[0] : undefined;
    if (singleBuffer && singleBuffer.length <= PART_BYTES) {
      // `Upload` would copy the bytes first, and saves write gigabytes in packs of this size.
      await this.clientForUploads().send(new PutObjectCommand({ ...this.locate(key), Body: singleBuffer }));
      return;
    }
    const upload = new Upload({
      client: this.clientForUploads(),
      params: { ...this.locate(key), Body: Readable.from(source) },
      partSize: PART_BYTES,
      queueSize: PARTS_AT_ONCE,
    });
    await upload.done();
  }

  async get(key: string, range?: Extent): Promise<Readable | null> {
    const request = { ...this.locate(key), Range: range && `bytes=${range.start}-${range.end - 1}` };
    const reply = await this.call((options) => this.s3.getObject(request, options).catch(ignoring('NoSuchKey')));
    if (!reply) return null;
    // Without a listener, an error before the first read would end the process. That read throws it instead.
    const body = (reply.Body as Readable).on('error', () => {});
    return Readable.from(failWhenStalled(body), { objectMode: false }).once('close', () => body.destroy());
  }

  async has(key: string): Promise<boolean> {
    const found = await this.call((options) =>
      this.s3.headObject(this.locate(key), options).catch(ignoring('NotFound')),
    );
    return found !== null;
  }

  async remove(key: string): Promise<void> {
    await this.call((options) => this.s3.deleteObject(this.locate(key), options).catch(ignoring('NoSuchKey')));
  }

  async removeFolder(folder: string): Promise<void> {
    const below = { Bucket: this.bucket, Prefix: `${this.prefix}${folder}/` };
    // MinIO lists none for a folder. It clears them itself after a day, which is no later than a file expires here.
    const { Uploads: unfinished = [] } = await this.call((options) => this.s3.listMultipartUploads(below, options));
    for (const { Key, UploadId } of unfinished) {
      const upload = { Bucket: this.bucket, Key, UploadId };
      await this.call((options) => this.s3.abortMultipartUpload(upload, options).catch(ignoring('NoSuchUpload')));
    }

    const limit = pLimit(REMOVALS_AT_ONCE);
    let ContinuationToken: string | undefined;
    do {
      const page = await this.call((options) => this.s3.listObjectsV2({ ...below, ContinuationToken }, options));
      const keys = (page.Contents ?? []).map(({ Key = '' }) => Key.slice(this.prefix.length));
      await limit.map(keys, (key) => this.remove(key));
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  async ping(): Promise<void> {
    const request = { Bucket: this.bucket, Prefix: `${this.prefix}ping/`, MaxKeys: 1 };
    await this.call((options) => this.s3.listObjectsV2(request, options));
    if (Date.now() - this.rightsCheckedAt < RIGHTS_HOLD_MS) return;
    await this.checkRights();
    this.rightsCheckedAt = Date.now();
  }

  /** To list, write, read and delete are separate rights, so each is tried, in a folder that the key's policy must name. */
  private async checkRights(): Promise<void> {
    const key = `files/probe-${randomUUID()}`;
    await needing('s3:PutObject', this.put(key, [Buffer.from('probe')]));
    try {
      const body = await needing('s3:GetObject', this.get(key));
      if (!body) throw new StoreFailed('S3 does not have an object that it has just taken. Check MERV_BLOB_URL.');
      await body.toArray();
    } finally {
      await needing('s3:DeleteObject', this.remove(key));
    }
  }

  close(): void {
    this.s3.destroy();
  }

  /** `Upload` sets no timeout on its requests and throws S3's own errors, so it gets a client that uses `call`. */
  private clientForUploads(): S3Client {
    const send = async (command: PutObjectCommand): Promise<unknown> => {
      const reply = this.call((options) => this.s3.send(command, options), uploadTimeoutMs(command));
      // A failed abort must not hide why the upload failed. `removeFolder` aborts what it leaves behind.
      return command instanceof AbortMultipartUploadCommand ? reply.catch(() => {}) : reply;
    };
    return { config: this.s3.config, send } as S3Client;
  }

  private locate(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.bucket, Key: this.prefix + key };
  }

  /** Makes one request. Its timeout ends when the reply's headers arrive, so that it does not cut a long download. */
  private async call<T>(request: S3Call<T>, timeoutMs = CALL_TIMEOUT_MS): Promise<T> {
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), timeoutMs);
    try {
      return await request({ abortSignal: deadline.signal });
    } catch (error) {
      throw toStoreError(error);
    } finally {
      clearTimeout(timer);
    }
  }
}
