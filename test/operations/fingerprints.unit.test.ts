import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pino from 'pino';
import { callTool } from '../../api/dispatch';
import { ADMIN } from '../../api/dispatch/auth';
import { Gate } from '../../api/dispatch/gate';
import { Store } from '../../store';

const PUBLIC_KEY = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcH';

/** What release 316fabf stored for each call, under this master key. */
const MASTER_KEY = 'a master key';
const STORED: [string, object, string][] = [
  ['sandbox.request', { public_key: PUBLIC_KEY }, '29acd3902868f7f945c427e727fc199c'],
  [
    'sandbox.request',
    {
      public_key: `${PUBLIC_KEY} me@laptop\n`,
      provider: 'Lambda',
      gpu: 'H100',
      experiment_id: 'e',
      time_limit: '600',
      retain: ['./results', 'results/'],
      auto_extend: true,
      wait_seconds: 5,
    },
    'bc72e6f56e83fcf992982b46c309fb66',
  ],
  ['sandbox.run', { experiment_id: 'e', command: 'true' }, '9faa4a0044080fabea99bb270e71a90a'],
  [
    'sandbox.run',
    {
      experiment_id: 'e',
      command: 'train',
      env: { B: '2', A: '1' },
      secrets: 'TOKEN',
      outputs: 'out',
      timeout_seconds: 9,
      wait_seconds: 5,
    },
    '309bebea2f1263b0c9189bf03c598eb1',
  ],
  ['sandbox.extend', { experiment_id: 'e' }, 'c97ae977170728187a1eaea771ee684f'],
];

let dataDir: string;
let store: Store;
beforeAll(async () => {
  dataDir = mkdtempSync(join(tmpdir(), 'merv-fingerprints-'));
  store = await Store.open({ dataDir, masterKey: MASTER_KEY });
});
afterEach(() => jest.restoreAllMocks());
afterAll(async () => {
  await store.close();
  rmSync(dataDir, { recursive: true });
});

test.each(STORED)(
  'a %s from before an upgrade is still known as the same call (%#)',
  async (tool, input, fingerprint) => {
    const project = await store.projects.create('upgraded');
    const services = { store, gate: new Gate(), metrics: { observe() {} }, log: pino({ enabled: false }) };
    // Nothing after the look for an earlier call matters here, so the call is cut off there.
    const find = jest.spyOn(store.calls, 'find').mockRejectedValue(new Error('cut off'));

    const call = callTool(services as never, ADMIN, tool, { ...input, project_id: project.id, idempotency_key: 'k' });

    await expect(call).rejects.toMatchObject({ code: 'unavailable' });
    expect(find).toHaveBeenCalledWith({ project_id: project.id, tool, key: 'k', fingerprint });
  },
);

test('a call that release 316fabf stored with a default spelt out still matches its exact repeat', async () => {
  const project = await store.projects.create('upgraded');
  const services = { store, gate: new Gate(), metrics: { observe() {} }, log: pino({ enabled: false }) };
  const input = { experiment_id: 'e', command: 'true\r\n', cwd: '/workspace', timeout_seconds: 0, env: {} };
  // That release took the fingerprint of the inputs as they were typed.
  await store.calls.claim(store.calls.describe(project.id, 'sandbox.run', 'k', input), {
    id: 'job_1',
    sandbox_uid: 'sbx_1',
  });
  const findJob = jest.spyOn(store.jobs, 'find').mockRejectedValue(new Error('cut off'));

  const repeat = callTool(services as never, ADMIN, 'sandbox.run', {
    ...input,
    project_id: project.id,
    idempotency_key: 'k',
  });

  await expect(repeat).rejects.toMatchObject({ code: 'unavailable' });
  expect(findJob).toHaveBeenCalledWith('job_1');
});
