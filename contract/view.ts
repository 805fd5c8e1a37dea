import { z } from 'zod';

export const FolderItem = z.object({
  path: z.string(),
  kind: z.enum(['file', 'folder', 'link', 'special']),
  size_bytes: z.number().nullable(),
  modified_at: z.string().nullable(),
});
export type FolderItem = z.infer<typeof FolderItem>;

/** What is at a path, in a form that a model can take in. Each kind has its own fields. */
export const View = z.object({
  kind: z.enum(['text', 'folder', 'image', 'binary']),
  path: z.string(),
  size_bytes: z.number().nullable().optional(),
  text: z.string().optional(),
  start: z.number().optional(),
  end: z.number().optional(),
  total_length: z.number().optional(),
  truncated: z.boolean().optional(),
  entries: z.array(FolderItem).optional(),
  next_page: z.string().nullable().optional(),
  media_type: z.string().optional(),
  base64: z.string().optional().describe('Over MCP this is an image block instead.'),
});
export type View = z.infer<typeof View>;

/** Which part to show: bytes of a text, or entries of a folder. */
export interface ViewRange {
  tail?: number;
  offset?: number;
  limit?: number;
}
