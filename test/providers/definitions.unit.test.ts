import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { findDefinition } from '../../providers/clouds';
import { readProviderSettings } from '../../providers/deployment';
import { definitions } from '../../providers/registry';

test.each([
  ['Lambda Labs', 'lambda_labs'],
  ['lambda-labs', 'lambda_labs'],
  ['lambda', 'lambda_labs'],
  [' Thunder ', 'thunder_compute'],
  ['DataCrunch', 'verda'],
  ['EC2', 'aws'],
  ['gce', 'gcp'],
  ['constructor', undefined],
])('a caller who types "%s" means %s', (typed, name) => {
  expect(findDefinition(typed)?.name).toBe(name);
});

test('no name or alias stands for two providers', () => {
  for (const definition of definitions) {
    for (const name of [definition.name, ...(definition.aliases ?? [])]) expect(findDefinition(name)).toBe(definition);
  }
});

test("no backstop is set on a computer that is not a cloud's", () => {
  const own = definitions.filter(({ borrowed, runsOnServiceHost }) => borrowed || runsOnServiceHost);
  expect(own.map(({ backstop }) => backstop)).toEqual([undefined, undefined]);
});

test('credentials from variables are taken whole or not at all, and local machines only where allowed', () => {
  const both = { MERV_MODAL_TOKEN_ID: 'ak-1', MERV_MODAL_TOKEN_SECRET: 'as-1' };
  expect(readProviderSettings(both, true)).toEqual({
    providerCredentials: { modal: { token_id: 'ak-1', token_secret: 'as-1' } },
    providersOff: [],
  });
  expect(readProviderSettings({}, false)).toEqual({ providerCredentials: { modal: null }, providersOff: ['local'] });
  expect(() => readProviderSettings({ MERV_MODAL_TOKEN_ID: 'ak-1' }, true)).toThrow(
    'Set both MERV_MODAL_TOKEN_ID and MERV_MODAL_TOKEN_SECRET, or neither.',
  );
});

/** Where such a word is not a question about a provider, by file or folder. */
const OTHER_MEANINGS = {
  // The ssh program, and the command that runs it.
  ssh: ['cli/'],
  // The demo rents a machine by name, as any caller would.
  local: ['cli/demo/'],
};

test("no source outside a provider's folder names that provider", () => {
  const root = join(__dirname, '../..');
  const folders = JSON.parse(readFileSync(join(root, 'tsconfig.json'), 'utf8')).include;
  const files = folders
    .flatMap((folder) => readdirSync(join(root, folder), { recursive: true }).map((file) => `${folder}/${file}`))
    .filter((file) => /\.tsx?$/.test(file));
  expect(files).toContain('providers/catalog.ts');

  const mentions = files.flatMap((file) => {
    const text = readFileSync(join(root, file), 'utf8');
    // The registry imports each provider, and nothing else may.
    const names = definitions.flatMap(({ name, aliases = [] }) => {
      const allowed = [`providers/${name}/`, 'providers/registry.ts', ...(OTHER_MEANINGS[name] ?? [])];
      return allowed.some((start) => file.startsWith(start)) ? [] : [name, ...aliases];
    });
    const isNamed = (name) => new RegExp(`['"]${name}['"]|providers/${name}['/]`).test(text);
    return names.filter(isNamed).map((name) => `${file}: ${name}`);
  });
  expect(mentions).toEqual([]);
});
