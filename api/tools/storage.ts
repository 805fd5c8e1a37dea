import { z } from 'zod';
import { ObjectKind, StoredObject } from '../../contract/files';
import { agentTool } from '../dispatch/tool';
import { TransferReply, toCopyReply, toDownloadReply, toObjectReply, toObjectUploadReply } from '../views/files';
import { advise } from './advise';
import { id, name, nextPage, paging, path } from './fields';

const objectReference = { object_id: id.optional(), name: name.optional(), version: z.int().min(1).optional() };

export const storageSubmit = agentTool({
  name: 'storage.submit',
  summary:
    'Keep a file or folder as a versioned object: from a machine (sandbox_uid), or from your side (sha256 and size_bytes, or folder).',
  effect: 'writes',
  input: {
    path,
    kind: ObjectKind,
    name: name.optional(),
    sha256: z
      .string()
      .trim()
      .toLowerCase()
      .regex(/^[0-9a-f]{64}$/, 'give the 64 hex digits that sha256sum prints.')
      .optional(),
    size_bytes: z.int().min(0).optional(),
    folder: z.boolean().optional().describe('path is a folder on your side.'),
    sandbox_uid: id.optional(),
  },
  output: TransferReply,
  async run({ sandbox_uid, ...input }, { operations, links }) {
    if (sandbox_uid !== undefined) {
      const copy = await operations.copyFromMachine(sandbox_uid, input);
      return advise(operations, toCopyReply(links, copy), { machines: [sandbox_uid] });
    }
    return toObjectUploadReply(links, await operations.createObjectUpload(input), input.path);
  },
});

export const storageFind = agentTool({
  name: 'storage.find',
  summary: 'One object with its download_url (by name, the newest available), or with no arguments a list.',
  effect: 'reads',
  input: { ...objectReference, ...paging },
  output: z
    .object({
      object: StoredObject,
      download_url: z.string().nullable(),
      objects: z.array(StoredObject),
      next_page: nextPage,
    })
    .partial(),
  async run({ limit, page, ...reference }, { operations, links }) {
    const namesAnObject = Object.keys(reference).length > 0;
    if (namesAnObject) {
      const file = await operations.getObject(reference);
      return { object: toObjectReply(file), download_url: links.download(file) };
    }
    const { items, next_page } = await operations.listObjects({ limit, page });
    return { objects: items.map(toObjectReply), next_page };
  },
});

export const storageFetch = agentTool({
  name: 'storage.fetch',
  summary:
    'Copy an object or artifact to path: on a machine (sandbox_uid), or on your side by the command that it gives.',
  effect: 'destroys',
  input: { ...objectReference, artifact_id: id.optional(), path, sandbox_uid: id.optional() },
  output: TransferReply,
  async run({ sandbox_uid, ...input }, { operations, links }) {
    if (sandbox_uid !== undefined) {
      const copy = await operations.copyToMachine(sandbox_uid, input);
      return advise(operations, toCopyReply(links, copy), { machines: [sandbox_uid] });
    }
    return toDownloadReply(links, await operations.getFileToFetch(input), input.path);
  },
});

export const storageObject = agentTool({
  name: 'storage.object',
  summary: 'Pin an object or artifact to keep it for good, unpin or renew it for 60 days, or delete it.',
  effect: 'destroys',
  input: { object_id: id.optional(), artifact_id: id.optional(), action: z.enum(['pin', 'unpin', 'renew', 'delete']) },
  output: z.object({ object: StoredObject }),
  run: async (input, { operations }) => ({ object: toObjectReply(await operations.changeObject(input)) }),
});
