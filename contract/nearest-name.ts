import { closest, distance } from 'fastest-levenshtein';

const MOST_CHARACTERS_COMPARED = 64;
/** One or two letters are part of too many names to say which is meant. */
const SHORTEST_FRAGMENT = 3;
const LONGEST_ABBREVIATION = 5;

const lettersAndDigits = (name: string): string => name.toLowerCase().replace(/[^a-z0-9]/g, '');

/** The name to suggest for a mistyped one. A name that is related to it beats one that is merely few letters away. */
export function nearestName(typed: string, known: string[]): string {
  const start = typed.slice(0, MOST_CHARACTERS_COMPARED);
  const candidates = relatedNames(lettersAndDigits(start), known);
  const lowerCase = candidates.map((name) => name.toLowerCase());
  return candidates[lowerCase.indexOf(closest(start.toLowerCase(), lowerCase))] as string;
}

/** The names that hold what was typed, else those that it holds or is short for, else all. */
function relatedNames(typed: string, known: string[]): string[] {
  const namesThat = (holds: (name: string) => boolean): string[] =>
    known.filter((name) => holds(lettersAndDigits(name)));
  const isFragment = typed.length >= SHORTEST_FRAGMENT;
  const holdingTyped = namesThat((name) => (isFragment ? name.includes(typed) : name.endsWith(typed)));
  if (holdingTyped.length > 0) return holdingTyped;
  if (!isFragment) return known;
  const resembling = namesThat((name) => typed.includes(name) || isAbbreviation(typed, name));
  return resembling.length > 0 ? resembling : known;
}

/** As `cmd` is of `command`: it starts alike, and has its letters in the same order. */
function isAbbreviation(typed: string, name: string): boolean {
  return typed.length <= LONGEST_ABBREVIATION && new RegExp(`^${[...typed].join('.*')}`).test(name);
}

/** The same, but only if the name is near enough to have been meant. A wrong guess sends a model astray. */
export function nearName(typed: string, known: string[]): string | undefined {
  const start = typed.slice(0, MOST_CHARACTERS_COMPARED);
  const simplified = lettersAndDigits(start);
  if (simplified === '') return undefined;
  const isFewLettersAway = (name: string): boolean =>
    distance(simplified, lettersAndDigits(name)) <= Math.max(1, Math.floor(simplified.length / 3));
  const lastWord = (name: string): string | undefined => /[_-]([a-z]{3,})$/.exec(name.toLowerCase())?.[1];
  const related = relatedNames(simplified, known);
  const choices = [
    related === known ? [] : related,
    known.filter((name) => isFewLettersAway(name) || hasSameLetters(simplified, lettersAndDigits(name))),
    known.filter((name) => lastWord(name) !== undefined && lastWord(name) === lastWord(start)),
  ].find((names) => names.length > 0);
  return choices && nearestName(start, choices);
}

/** As when two letters were swapped. */
const hasSameLetters = (a: string, b: string): boolean => [...a].sort().join('') === [...b].sort().join('');
