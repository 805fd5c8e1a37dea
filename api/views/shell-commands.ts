import { randomBytes } from 'node:crypto';
import { NEVER_UPLOADED } from '../../contract/files';
import { isLoopback } from '../../contract/proxy';
import { quote } from '../../machine/shell';

/** The commands that callers run on their own side to send and receive files. */

export const uploadCommand = (path: string, url: string): string =>
  `${curlFor(url)} -sS --fail-with-body --globoff -T ${quotePath(path)} ${quote(url)}`;

/** tar ends its archive properly even if it could not read a file. The word after it makes the service refuse that. */
export function uploadFolderCommand(path: string, url: string): string {
  const excludes = NEVER_UPLOADED.map((name) => `--exclude=${quote(name)}`).join(' ');
  // Without this variable, the tar of macOS adds a `._` file for each file's attributes.
  const tar = `COPYFILE_DISABLE=1 tar -cf - ${excludes} -C ${quotePath(path)} .`;
  return `{ ${tar} || echo failed; } | ${curlFor(url)} -sS --fail-with-body -T - ${quote(url)}`;
}

/** The file gets its name only once its hash is right. If `path` is a link, it is downloaded beside the link's target. */
export function downloadCommand(path: string, url: string, sha256: string): string {
  const given = quotePath(path);
  const partFile = `"$(dirname "$file")"/${namePartFile()}`;
  const steps = [
    failUnless(`! -d ${given}`, 'That path is a folder. Name the file to write.'),
    failUnless(`! -L ${given} ] || [ -f ${given}`, 'That path is a link that leads to no file.'),
    `{ [ ! -L ${given} ] || file=$(readlink -f ${given}); }`,
    'mkdir -p "$(dirname "$file")"',
    ...downloadSteps(url, partFile, sha256),
    `mv -f ${partFile} "$file"`,
  ];
  return `(file=${given}; ${steps.join(' && ')} || { rm -f ${partFile}; false; })`;
}

/**
 * Gives GNU tar its option to write through links to folders. It is left out where a link such as `latest` leads to
 * something in the same folder, since writing through that would overwrite another step.
 */
const KEEP_FOLDER_LINKS =
  '$(tar --version 2>/dev/null | grep -q GNU && ! find . -type l -exec readlink -f {} + | grep -qF "$(pwd -P)/" && echo --keep-directory-symlink || true)';

/**
 * Without that option tar would replace a link that leads out of the folder, as to a bigger disk. This prints each such
 * link that the archive `$0` names.
 */
const PRINT_LINKS_IN_THE_WAY =
  // biome-ignore lint/suspicious/noTemplateCurlyInString: this is the shell's expansion
  'for link; do case $(cd -P "$link" && pwd)/ in / | "$(pwd -P)"/*) ;; *) tar -tzf "$0" -- "${link#./}" >/dev/null && echo "$link" ;; esac; done 2>/dev/null';

function unpackSteps(archive: string): string[] {
  const linksInTheWay = `"$(find . -type l -exec sh -c ${quote(PRINT_LINKS_IN_THE_WAY)} ${archive} {} +)"`;
  const refusal =
    'A link to a folder elsewhere would be replaced. Fetch into a new folder, or use merv-sandboxes storage get.';
  return [
    `keep=${KEEP_FOLDER_LINKS}`,
    failUnless(`-n "$keep" ] || [ -z ${linksInTheWay}`, refusal),
    `tar -xzpf ${archive} $keep`,
  ];
}

/** Nothing is unpacked until all has arrived. An archive with no hash has its length and its gzip's checksum. */
export function downloadFolderCommand(path: string, url: string, sha256: string | null): string {
  const partName = namePartFile();
  const partFile = quotePath(`${path}/${partName}`);
  const steps = [
    `mkdir -p ${quotePath(path)}`,
    ...downloadSteps(url, partFile, sha256),
    `(cd ${quotePath(path)} && ${unpackSteps(partName).join(' && ')})`,
    `rm ${partFile}`,
  ];
  return `${steps.join(' && ')} || { rm -f ${partFile}; false; }`;
}

/** Not named after the file, whose name may be as long as a name can be, or have a neighbour that ends in `.part`. */
const namePartFile = (): string => `.merv-${randomBytes(4).toString('hex')}.part`;

function downloadSteps(url: string, partFile: string, sha256: string | null): string[] {
  const download = `${curlFor(url)} -fsS ${quote(url)} >${partFile}`;
  if (sha256 === null) return [download];
  const actualSha256 = `"$({ sha256sum 2>/dev/null || shasum -a 256; } <${partFile} | cut -c1-64)"`;
  return [download, failUnless(`${actualSha256} = ${sha256}`, 'The download has the wrong sha256.')];
}

/** curl follows `http_proxy` even to this computer, where no proxy can reach the gateway. */
function curlFor(url: string): string {
  return isLoopback(url) ? `curl --noproxy ${quote('*')}` : 'curl';
}

/** Gives one shell word, which no program can take for an option or for standard input. */
function quotePath(path: string): string {
  if (path.startsWith('~/')) return `"$HOME"${quote(path.slice(1))}`;
  return quote(path.startsWith('/') ? path : `./${path}`);
}

function failUnless(test: string, problem: string): string {
  return `{ [ ${test} ] || { echo ${quote(problem)} >&2; false; }; }`;
}
