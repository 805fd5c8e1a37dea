import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const ROOT = join(__dirname, '..');
const MANUAL = readdirSync(join(ROOT, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

/** A page without its fenced examples, in which `#` starts a comment and brackets are not links. */
const readProse = (page: string) => readFileSync(join(ROOT, page), 'utf8').replace(/^ *```.*?^ *```/gms, '');

/** Each link that stays in the repository, with the file that it names from the root. */
function readLinks(page: string) {
  const withoutCode = readProse(page).replace(/`[^`\n]*`/g, '');
  const targets = [...withoutCode.matchAll(/\]\(([^)\s]+)\)/g)].map(([, target]) => target);
  return targets
    .filter((target) => !/^[a-z]+:/.test(target))
    .map((target) => {
      const [path, anchor] = target.split('#');
      return { target, file: path ? join(dirname(page), path) : page, anchor };
    });
}

/** The anchors that GitHub gives a page's headings. */
function readAnchors(page: string) {
  const headings = [...readProse(page).matchAll(/^#+ (.+)$/gm)].map(([, heading]) => heading);
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );
}

function resolves({ file, anchor }) {
  if (!existsSync(join(ROOT, file))) return false;
  return anchor === undefined || readAnchors(file).includes(anchor);
}

test.each(['README.md', 'CHANGELOG.md', ...MANUAL])(
  'every link in %s leads to a file and a heading that exist',
  (page) => {
    const broken = readLinks(page).filter((link) => !resolves(link));
    expect(broken.map(({ target }) => target)).toEqual([]);
  },
);

test('the README links to every page of the manual', () => {
  const linked = readLinks('README.md').map(({ file }) => file);
  expect(MANUAL.filter((page) => !linked.includes(page))).toEqual([]);
});
