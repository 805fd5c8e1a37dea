import { Readable } from 'node:stream';
import type { HttpBindings } from '@hono/node-server';
import { create as contentDisposition } from 'content-disposition';
import { Hono } from 'hono';
import { z } from 'zod';
import { parseInput } from '../../contract/input';
import { LIMITS } from '../../contract/limits';
import { listStoredHashes, openDownload, receiveUpload } from '../../operations/files/transfer';
import type { Services } from '../services';
import { readJson } from './body';

const CHUNKS_READ_AHEAD = 4;

export const HashQuestion = z.strictObject({
  sha256: z.array(z.string().regex(/^[0-9a-f]{64}$/)).max(LIMITS.hashesPerCall),
});

/** The signed URLs through which files go in and out. Everything streams. */
export function fileRoutes(services: Services): Hono<{ Bindings: HttpBindings }> {
  const { links } = services;
  return new Hono<{ Bindings: HttpBindings }>()
    .get('/download/:id/:until/:signature', async (c) => {
      const path = c.req.query('file');
      links.requireValidFileUrl('download', c.req.param(), path);
      const key = path && Buffer.from(path, 'base64url').toString('latin1');
      const { name, size, bytes } = await openDownload(services, c.req.param('id'), key);
      // Hono answers HEAD with this handler too, and drops the body without closing it.
      if (c.req.method === 'HEAD') bytes.destroy();
      const body = Readable.toWeb(bytes, { strategy: { highWaterMark: CHUNKS_READ_AHEAD } }) as ReadableStream;
      const asciiName = name.replace(/[^ -~]|[/\\]/g, '_');
      return c.body(body, 200, {
        'content-type': 'application/octet-stream',
        'content-length': String(size),
        'content-disposition': contentDisposition(name, { fallback: asciiName }),
        'content-security-policy': 'sandbox',
      });
    })

    .put('/upload/:id/:until/:signature', async (c) => {
      links.requireValidFileUrl('upload', c.req.param());
      const { id, status, sha256, size_bytes } = await receiveUpload(services, c.req.param('id'), {
        // The connection stays open after a refusal, so that the caller can still be told why.
        bytes: c.env.incoming.iterator({ destroyOnReturn: false }),
        declaredSize: Number(c.req.header('content-length') ?? 0),
        isArchive: c.req.query('as') === 'tar',
      });
      return c.json({ id, status, sha256, size_bytes });
    })

    .post('/upload/:id/:until/:signature', async (c) => {
      links.requireValidFileUrl('upload', c.req.param());
      const { sha256 } = parseInput(HashQuestion, await readJson(c));
      return c.json({ stored: await listStoredHashes(services, c.req.param('id'), sha256) });
    });
}
