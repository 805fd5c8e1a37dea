import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PUBLISHED } from '../../api/dispatch/schemas';
import { HTTP_STATUS } from '../../contract/errors';
import { DAY_MS, GiB, KiB, LIMITS, MiB } from '../../contract/limits';
import { toolReference } from '../../scripts/docs';
import { pythonTools } from '../../scripts/python-types';

const ROOT = join(__dirname, '../..');

test('docs/tools.md is what `npm run docs` writes', () => {
  expect(readFileSync(join(ROOT, 'docs/tools.md'), 'utf8')).toBe(toolReference(PUBLISHED, HTTP_STATUS));
});

test("the Python client's types are what `npm run docs` writes", () => {
  expect(readFileSync(join(ROOT, 'clients/python/merv_sandboxes/tools.py'), 'utf8')).toBe(pythonTools(PUBLISHED));
});

test('docs/limits.md gives the figure of every limit', () => {
  const rows = readFileSync(join(ROOT, 'docs/limits.md'), 'utf8').split('\n');
  const units = { KiB, MiB, GiB, s: 1000, minutes: 60, hour: 3_600_000, days: DAY_MS };
  const figures = (what: string) => {
    const cell = rows.find((row) => row.split('|')[1]?.includes(what)).split('|')[2];
    return [...cell.replaceAll(',', '').matchAll(/(\d+) ?(\w*)/g)].flatMap(([, n, unit]) => [+n, +n * units[unit]]);
  };
  const stated = {
    "A call's body": ['bodyBytes'],
    Nesting: ['jsonDepth'],
    '`command`': ['commandBytes'],
    '`env`': ['envBytes'],
    '`evidence`': ['evidenceBytes'],
    'A name': ['nameLength'],
    'A secret': ['secretBytes', 'secretsPerProject'],
    '`paths`': ['pathsPerCall'],
    Links: ['linksPerCall', 'skippedPerCall'],
    'Unfinished jobs': ['jobsPerMachine'],
    '`wait_seconds`': ['waitSeconds'],
    duration: ['callMs'],
    'Calls by one key': ['callsPerSecond'],
    'holds open': ['heldCalls'],
    'launches under way': ['launchesAtOnce'],
    'wait for a turn': ['waitingLaunches', 'launchWaitMs'],
    '`limit`': ['listLength'],
    'page of a log': ['logPageBytes'],
    'each log stream': ['logKeptBytes'],
    '`artifact.upload`': ['uploadBytes'],
    'one write': ['filesPerWrite', 'writeBytes'],
    'An image': ['imageBytes'],
    'patterns of a pull': ['matchesPerPull'],
    Hashes: ['hashesPerCall'],
    Trials: ['trialsPerTask'],
    'params of all': ['paramsBytesPerTask'],
    '`inputs`': ['inputsPerTask'],
    'A save': ['saveFiles', 'saveBytes'],
    '`sha256`': ['hashedDownloadBytes'],
    '`save_every_seconds`': ['shortestSaveSeconds'],
    '`stop_grace_seconds`': ['stopGraceSeconds'],
    'A rescue': ['rescueKeptMs'],
    '`storage.submit`': ['objectBytes'],
    'How long': ['keptMs'],
    'download URL': ['signedUrlMs'],
  };
  for (const [what, names] of Object.entries(stated))
    expect([what, figures(what)]).toEqual([what, expect.arrayContaining(names.map((name) => LIMITS[name]))]);
  expect(Object.values(stated).flat().sort()).toEqual(Object.keys(LIMITS).sort());
});
