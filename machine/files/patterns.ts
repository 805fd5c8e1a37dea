import { DATASET_FOLDER } from '../../contract/lease';

// `*` is any part of a name, `?` one character, and `**` any number of folders. As in a shell, none of them matches a
// leading dot. Nor do they match the dataset folder, which is taken only where it is named.

export const isPattern = (path: string): boolean => /[*?]/.test(path);

export const escapeGlob = (name: string): string => name.replace(/[*?[\\]/g, '\\$&');

/** Both are relative to the workspace. */
export function matchesPattern(pattern: string, path: string): boolean {
  const steps = pattern.split('/');
  const names = path.split('/');
  if (names[0] === DATASET_FOLDER && steps[0] !== DATASET_FOLDER) return false;
  return matchesRun(steps, names, {
    isStar: (step) => step === '**',
    mayPassOver: (name) => !name.startsWith('.'),
    matchesOne: matchesName,
  });
}

function matchesName(step: string, name: string): boolean {
  if (name.startsWith('.') && !step.startsWith('.')) return false;
  return matchesRun([...step], [...name], {
    isStar: (char) => char === '*',
    mayPassOver: () => true,
    matchesOne: (char, other) => char === '?' || char === other,
  });
}

interface Rules {
  isStar(part: string): boolean;
  mayPassOver(item: string): boolean;
  matchesOne(part: string, item: string): boolean;
}

/** Keeps every place that the parts so far can reach. A regular expression could take exponential time over `*a*a*a`. */
function matchesRun(parts: string[], items: string[], { isStar, mayPassOver, matchesOne }: Rules): boolean {
  let reached = new Set([0]);
  for (const part of parts) {
    const next = isStar(part) ? reached : new Set<number>();
    // For a star this adds to the set that it goes through, and so comes to each later place in turn.
    for (const place of reached) {
      const item = items[place];
      if (item !== undefined && (isStar(part) ? mayPassOver(item) : matchesOne(part, item))) next.add(place + 1);
    }
    reached = next;
  }
  return reached.has(items.length);
}

/** Arguments for `save match`. find gives all that the pattern matches and some more, for `pickMatches` to sift. */
export function searchArguments(pattern: string): string[] {
  const steps = pattern.split('/');
  const firstWild = steps.findIndex(isPattern);
  // The slash makes find look into a link.
  const start = ['.', ...steps.slice(0, firstWild), ''].join('/');
  const depth = steps.includes('**') ? [] : ['-maxdepth', String(steps.length - firstWild)];
  const lastName = (steps.at(-1) ?? '').split(/[*?]+/).map(escapeGlob).join('*');
  const pruneDatasets = ['-path', `./${DATASET_FOLDER}`, '-prune', '-o'];
  return [`./${pattern}`, start, '-mindepth', '1', ...depth, ...pruneDatasets, '-name', lastName];
}

/** What a pattern stands for among the paths that were `found`, without those that lie inside another. */
export function pickMatches(pattern: string, found: string[], asText = (path: string): string => path): string[] {
  const matches = new Set(found.filter((path) => matchesPattern(asText(pattern), asText(path))));
  const liesInAnother = (path: string): boolean =>
    [...path.matchAll(/\//g)].some(({ index }) => matches.has(path.slice(0, index)));
  return [...matches].filter((path) => !liesInAnother(path)).sort();
}
