import type { FolderLink } from '../../contract/files';
import { KiB } from '../../contract/limits';
import { quote } from '../shell';

// The caller may have two kinds of link in its destination. One leads to other storage, such as a bigger disk, and a pull
// writes through it. The other, such as `results/latest`, is a second name for something that is pulled, and writing
// through it would overwrite the step that it led to before. rsync treats all links alike, so the shell removes those
// of the second kind while it works out the destination. `cli/files/pull-links.ts` has the same rule.

export const PLACEHOLDER = quote('<local-destination>');

/** Linux takes 128 KiB for a whole line that is given to `sh -c`. */
const MOST_BYTES_OF_NAMES = 48 * KiB;

/** The quotes after a `<` keep a name from reading as a placeholder. */
const listNames = (links: FolderLink[]): string =>
  links.map(({ path }) => quote(`./${path}`).replaceAll('<', "<''")).join(' ');

/** False if the machine has too many links to name in a command. The two kinds cannot be told apart then. */
export const canWriteThroughLinks = (links: FolderLink[]): boolean =>
  Buffer.byteLength(listNames(links)) <= MOST_BYTES_OF_NAMES;

/** With no way to write through the caller's links to folders, this gives rsync a destination that it cannot make. */
const UNLESS_IT_HAS_LINKS = [
  `to=${PLACEHOLDER}`,
  'link=$(cd -- "$to" 2>/dev/null && find . -type l -exec test -d {} \\; -print 2>/dev/null | head -n 1)',
  '[ -z "$link" ] || { echo "Nothing is pulled, since the link $link could be lost. Pull fewer paths, or into a new folder." >&2; to=/dev/null/refused; }',
  'printf %s "$to"',
].join('; ');

/** One shell word, which holds the placeholder once. `links` are the machine's links to folders. */
export function destinationWord(links: FolderLink[]): string {
  if (links.length === 0) return PLACEHOLDER;
  if (!canWriteThroughLinks(links)) return `"$(CDPATH=; ${UNLESS_IT_HAS_LINKS})"`;
  // biome-ignore-start lint/suspicious/noTemplateCurlyInString: these are the shell's expansions
  const asWritten = 'target=$(readlink "$link") && cd "${link%/*}" && cd -- "$target" && pwd';
  const leadsIntoDestination = `{ named=$(${asWritten}) && [ "$named" -ef "$link" ] && under "$PWD" "$named"; }`;
  const leadsToNeighbour = 'under "$(cd -P "${link%/*}" && pwd)" "$(cd -P "$link" && pwd)"';
  const removeSecondNames = [
    'CDPATH=',
    'under() { [ "${2#"$1"/}" != "$2" ]; }',
    `cd -- "$to" && for link in ${listNames(links)}`,
    `do [ -L "$link" ] && { ${leadsIntoDestination} || ${leadsToNeighbour}; } && rm "$link"`,
    'done',
  ].join('; ');
  // biome-ignore-end lint/suspicious/noTemplateCurlyInString: these are the shell's expansions
  return `"$(to=${PLACEHOLDER}; (${removeSecondNames}) >/dev/null 2>&1 || true; printf %s "$to")"`;
}
