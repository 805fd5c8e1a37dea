import { LRUCache } from 'lru-cache';

/** Keys are an account's regions, zones or images, so this many are never reached. */
const MOST_ENTRIES = 1000;

/** Remembers each key's result for `freshMs`. Callers share a load that is under way, and a failure is not kept. */
export function cacheFor<T extends {}>(
  freshMs: number,
  load: (key: string) => Promise<T>,
): (key: string) => Promise<T> {
  const cache = new LRUCache<string, T>({
    max: MOST_ENTRIES,
    // To the cache, a time limit of 0 means none.
    ttl: Math.max(1, Math.ceil(freshMs)),
    ttlResolution: 0,
    // The cache's own clock stands still while a laptop sleeps.
    perf: Date,
    fetchMethod: (key) => load(key),
  });
  return (key) => cache.forceFetch(key);
}

/** Makes each key's value on first use, and keeps it. */
export function oncePerKey<T>(make: (key: string) => T): (key: string) => T {
  const values = new Map<string, T>();
  return (key) => {
    if (!values.has(key)) values.set(key, make(key));
    return values.get(key) as T;
  };
}

/** Loads on first use, and keeps the result. After a failure, the next use loads again. */
export function loadOnce<T>(load: () => Promise<T>): () => Promise<T> {
  let loading: Promise<T> | undefined;
  return () => {
    loading ??= load().catch((error: unknown) => {
      loading = undefined;
      throw error;
    });
    return loading;
  };
}
