/** Lists are newest first, and `page` is the id after which to go on. */
export interface PageRequest {
  limit: number;
  page?: string;
}

export interface Page<T> {
  items: T[];
  next_page: string | null;
}

/** A page has the ids that sort before this one. For the first page it is a text that sorts after every id. */
export const pageStartId = ({ page }: PageRequest): string => page ?? 'zzzz';

/** `rows` must have been read with a limit of one more than was asked for. */
export function toPage<T extends { id: string }>(rows: T[], { limit }: PageRequest): Page<T> {
  const items = rows.slice(0, limit);
  const hasMore = rows.length > limit;
  const lastId = items.at(-1)?.id ?? null;
  return { items, next_page: hasMore ? lastId : null };
}
