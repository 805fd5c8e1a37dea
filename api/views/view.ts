import type { View } from '../../contract/view';

/** A view has no `next`, because an agent that followed it would read a file of any size to its end. */
export function viewHint({ kind, end = 0, total_length = 0, media_type }: View, toMoveIt: string): string | undefined {
  if (kind === 'text' && end < total_length) return `There is more: give offset ${end}, a larger limit, or tail.`;
  if (kind !== 'binary') return undefined;
  return `${media_type ? 'An image of more than 3 MiB is not shown.' : 'It is neither text nor an image.'} ${toMoveIt}`;
}
