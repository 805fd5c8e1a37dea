import { check } from './checker';
import { describeFile, LOG, STATE, stateBytes, WORK } from './written-files';

const WRITER = 'lease0-writer';

/** The writer's folder after so many rounds. A change of null takes a file away. */
function folder(round: number, changes = {}, prefix = '') {
  const contents = { [STATE]: stateBytes(WRITER, round), [LOG]: 'round\n'.repeat(round) };
  for (let n = 1; n <= round; n++) contents[`own/${n}.bin`] = `${n}\0`;
  const files = Object.entries({ ...contents, ...changes }).filter(([, bytes]) => bytes !== null);
  return Object.fromEntries(files.map(([path, bytes]) => [prefix + path, describeFile(path, Buffer.from(bytes))]));
}

/** The rule's findings for a writer that made three rounds, and whose agent saw a save of the second. */
function judge(artifact, { target = 'outputs', seen = folder(2) } = {}) {
  const lease = {
    sandbox_uid: 'sbx_1',
    project: 'lab',
    jobs: [{ name: WRITER, job_id: 'job_1', artifact: target === 'outputs' ? artifact : null }],
    retained: target === 'retain' ? artifact : null,
    disk: folder(3),
  };
  const told = {
    uids: ['sbx_1'],
    grants: [],
    jobs: [{ name: WRITER, kind: 'writer' }],
    savesSeen: [{ target, files: seen }],
  };
  const nothingElse = {
    books: [],
    journal: [],
    webhooks: [],
    files: [],
    secrets: [],
    failures: [],
    tasks: [],
    taskLeases: [],
  };
  return check({ ...nothingElse, projects: [{ name: 'lab' }], leases: [lease], rentals: [told] }).lost_saved_files;
}

const partial = (files) => ({ status: 'partial', error: 'The machine was lost first.', files });
const torn = Buffer.concat([stateBytes(WRITER, 3).subarray(0, 4096), stateBytes(WRITER, 2).subarray(4096)]);

test('the checker passes an artifact that has all that was saved, or later versions of it', () => {
  expect(judge({ status: 'available', files: folder(3) })).toEqual([]);
  expect(judge(partial(folder(2)))).toEqual([]);
  expect(judge(partial(folder(3, { 'own/3.bin': null })))).toEqual([]);
});

test.each([
  ['a saved file that is missing', partial(folder(2, { 'own/1.bin': null })), 'own/1.bin was saved, and is missing'],
  ['a saved file that differs', partial(folder(2, { 'own/1.bin': 'x\0' })), 'own/1.bin in the outputs'],
  ['a damaged file that no save had shown', partial(folder(3, { 'own/3.bin': '3' })), 'is torn or damaged'],
  ['a torn file', partial(folder(2, { [STATE]: torn })), 'is torn or damaged'],
  ['an older version than was saved', partial(folder(2, { [STATE]: stateBytes(WRITER, 1) })), 'not as it was saved'],
  ['a log that has shrunk', partial(folder(2, { [LOG]: 'round\n' })), 'not as it was saved'],
  ['a log with a foreign end', partial(folder(2, { [LOG]: 'round\nround\nother' })), 'is torn or damaged'],
  ['an available artifact that is not complete', { status: 'available', files: folder(2) }, 'without the last own/3'],
  ['an artifact that failed after a save', { status: 'failed', files: null }, 'was saved, and is missing'],
  ['an artifact that is no longer named', null, 'was saved, and is missing'],
  ['an artifact that was never closed', { status: 'uploading', files: folder(3) }, 'was never closed'],
  ['an artifact that does not download', partial(null), 'does not download'],
  ['a partial artifact that gives no reason', { status: 'partial', files: folder(2) }, 'does not say why'],
])('the checker finds %s', (_, artifact, finding) => {
  expect(judge(artifact)).toContainEqual(expect.stringContaining(finding));
});

test('the checker finds a file that was torn in one save, though a later one mended it', () => {
  const findings = judge({ status: 'available', files: folder(3) }, { seen: folder(2, { [STATE]: torn }) });
  expect(findings).toEqual([`${STATE} in the outputs of ${WRITER} is torn or damaged`]);
});

test('the checker finds a saved file that is missing from the retained paths', () => {
  const artifact = partial(folder(2, { 'own/2.bin': null }, `${WORK}/`));
  const findings = judge(artifact, { target: 'retain', seen: folder(2, {}, `${WORK}/`) });
  expect(findings).toEqual([`own/2.bin was saved, and is missing from the retain of ${WRITER}`]);
});
