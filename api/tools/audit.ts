import { z } from 'zod';
import { Change } from '../../contract/change';
import { iso } from '../../contract/time';
import { serviceTool } from '../dispatch/tool';
import { id, nextPage, paging } from './fields';

const textOrNull = z.string().nullable();

export const auditList = serviceTool({
  name: 'audit.list',
  summary: 'Who did what: each call that changes something, newest first, without its arguments.',
  effect: 'reads',
  input: { project_id: id.optional().describe('Default: all projects.'), ...paging },
  output: z.object({
    entries: z.array(
      z.object({
        id: z.string(),
        at: z.string(),
        caller: z.string().describe('A key_id, or admin.'),
        tool: z.string(),
        outcome: z.string().describe('ok, or the error code.'),
        project_id: textOrNull,
        sandbox_uid: textOrNull,
        job_id: textOrNull,
        subject: textOrNull.describe('The provider, key, secret, file or experiment that it named.'),
        changes: z.array(Change).describe('Old and new settings. Of a secret, only that it was set or removed.'),
      }),
    ),
    next_page: nextPage,
  }),
  async run(input, { operations }) {
    const { items, next_page } = await operations.listAuditEntries(input);
    return {
      entries: items.map((entry) => ({ ...entry, at: iso(entry.at), changes: JSON.parse(entry.changes ?? '[]') })),
      next_page,
    };
  },
});
