import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Gives a function that hands its item to `work`, and resolves when that is done. One `work` runs at a time, and the
 * items that come meanwhile go together into the next. So a single item waits for nothing, and a flood costs few calls.
 * With `restMs`, each `work` is followed by that long a rest, in which more items gather.
 */
export function batched<Item>(work: (items: Item[]) => Promise<void>, restMs = 0): (item: Item) => Promise<void> {
  let next: { items: Item[]; done: Promise<void> } | undefined;
  let latest: Promise<unknown> = Promise.resolve();
  return (item) => {
    if (!next) {
      const items: Item[] = [];
      const done = latest.then(() => {
        next = undefined;
        return work(items);
      });
      next = { items, done };
      latest = done.catch(() => {});
      if (restMs > 0) latest = latest.then(() => sleep(restMs));
    }
    next.items.push(item);
    return next.done;
  };
}
