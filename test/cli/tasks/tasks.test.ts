import { existsSync, linkSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { until } from '../../support/until';
import { startWorld } from '../../support/world';
import { Person } from '../person';

let world;

jest.setTimeout(240_000);

beforeAll(async () => {
  world = await startWorld();
});
afterAll(() => world?.stop());

async function newcomer(configuration = {}) {
  const agent = await world.agent(configuration);
  const connection = { url: world.url, api_key: agent.key, admin_key: world.adminKey, project_id: agent.projectId };
  const newestTask = () => until(async () => (await agent.call('task.list')).tasks[0] ?? false);
  return { agent, newestTask, person: new Person(world.dir, connection) };
}

const toRows = (table: string) =>
  table
    .trimEnd()
    .split('\n')
    .map((line) => line.trim().split(/ +/).join(' '));

const TRAIN = `#!/bin/sh
set -e
test -e installed
echo "training at $1"
printf '{"loss": %s, "note": "=cmd()"}' "$(awk "BEGIN { print $1 + $2 }")" >"$3/metrics.json"
find . -path './.merv*' -prune -o ! -type d -print | LC_ALL=C sort >"$3/workspace"
`;

test.concurrent('submit pushes, sweeps and ends with the table, and results, logs and pull read it afterwards', async () => {
  const { person, newestTask } = await newcomer({ settings: { price_usd_per_hour: 3 } });
  person.write({ 'train.sh': TRAIN, '.gitignore': '.env\n', '.env': 'MARKER', '@odd/a b': 'a', '../outside.sh': '' });
  symlinkSync('@odd', join(person.dir, 'latest'));
  symlinkSync('/etc', join(person.dir, 'leaves'));
  linkSync(join(person.dir, '@odd/a b'), join(person.dir, 'same'));
  const flags = '--type local --machines 2 --budget $200 --push . --push ../outside.sh --name sweep --sort -loss';
  const { code, stdout, stderr } = await person.type(
    `submit ${flags} --matrix SEED=0,1 --matrix`,
    ...['LR=1e-4, 3e-4', '--setup', './outside.sh && touch installed', '--', './train.sh $LR $SEED $MERV_OUTPUT_DIR'],
  );
  expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringMatching(/Left out leaves.*with 4 trials/s) });
  expect(stderr).toMatch(/^0 of 4 succeeded.*\$[\d.]+ of \$200.00.*succeeded: 4 of 4 succeeded, for \$0\.\d+ of/ms);
  expect(toRows(stdout)).toEqual([
    'TRIAL STATE SEED LR loss note',
    '3 succeeded 1 3e-4 1.0003 =cmd()',
    '2 succeeded 1 1e-4 1.0001 =cmd()',
    '1 succeeded 0 3e-4 0.0003 =cmd()',
    '0 succeeded 0 1e-4 0.0001 =cmd()',
  ]);

  const { task_id } = await newestTask();
  expect(toRows(await person.ok('tasks'))[1]).toMatch(new RegExp(`^${task_id} succeeded 4/4 .* .200.00 0 .* sweep$`));
  expect(await person.ok('results sweep --csv --sort LOSS -n 1')).toMatch(
    /^"trial",.*,"SEED","LR","loss","note",.*\n0,"succeeded",1,0,,"0","1e-4",0.0001,"'=cmd\(\)","job_\w+","art_\w+"\n$/,
  );
  expect(JSON.parse(await person.ok('results --json --state', ' Failed'))).toMatchObject({ task_id, trials: [] });
  expect(await person.refused('results --sort los')).toContain('Did you mean loss?');
  expect(await person.ok(`logs ${task_id.slice(-6)} --trial 1-2`)).toBe('training at 3e-4\ntraining at 1e-4\n');
  expect(await person.refused('logs sweep --trial 4')).toContain('numbered 0 to 3');

  await person.ok(`pull ${task_id}`);
  expect(readdirSync(join(person.dir, task_id))).toEqual(['0', '1', '2', '3']);
  expect(person.read(`${task_id}/3/workspace`).trimEnd().split('\n')).toEqual(
    ['.gitignore', '@odd/a b', 'installed', 'latest', 'outside.sh', 'same', 'train.sh'].map((path) => `./${path}`),
  );
  await person.ok(`pull ${task_id} metrics.json --trial 2 --to one`);
  expect(readdirSync(join(person.dir, 'one', task_id), { recursive: true })).toEqual(['2', '2/metrics.json']);
});

test.concurrent("a file's values reach the trials as typed, the task outlasts its command, and resume mends it", async () => {
  const { person, agent, newestTask } = await newcomer();
  const file = `instance_type: local
max_machines: 5
matrix:
  VALUE: [1e-4, no, 007]
command: |
  echo "got $VALUE $FROM"
  [ "$VALUE" != no ] || [ -e "$MERV_OUTPUT_DIR/tried" ] || { touch "$MERV_OUTPUT_DIR/tried"; echo broken >&2; exit 7; }
`;
  person.write({ 'task.yaml': file.replaceAll('\n', '\r\n') });
  const submitting = person.start('submit -f task.yaml --machines 1 --env FROM=flag'.split(' '));
  await submitting.sees('Submitted');
  submitting.child.kill('SIGKILL');

  const { task_id } = await newestTask();
  const waited = await person.type(`wait ${task_id}`);
  expect(waited).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Trial 1 failed with exit code 7.*broken.*resume/s),
  });
  expect(toRows(waited.stdout).slice(1)).toEqual(['0 succeeded 0 1e-4', '1 failed 7 no', '2 succeeded 0 007']);
  expect(await person.ok(`logs ${task_id}`)).toBe('got 1e-4 flag\ngot no flag\ngot 007 flag\n');
  expect((await agent.call('sandbox.list')).sandboxes).toHaveLength(1);
  expect((await person.type('wait --trial 1')).code).toBe(7);

  const resumed = JSON.parse(await person.ok(`resume ${task_id} --json`));
  expect(resumed).toMatchObject({ state: 'succeeded', trials: [{ attempts: 1 }, { attempts: 2 }, { attempts: 1 }] });
});

test.concurrent('logs follows a trial onto its next machine, and cancel stops a trial or the task', async () => {
  const { person, agent } = await newcomer();
  const submit = 'submit --type local --matrix N=a,b,c --detach --';
  const task_id = (await person.ok(submit, 'echo "$N $MERV_ATTEMPT"; sleep 600')).trim();
  const following = person.start(['logs', '-f', '--trial', '0']);
  await following.sees('a 1');
  const [sandbox_uid] = (await agent.call('task.get', { task_id })).sandbox_uids;
  await agent.operator.call('sandbox.terminate', { sandbox_uid });
  await following.sees('a 2');
  expect(await person.type('cancel --trial 0')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('Trial 0 was cancelled'),
  });
  expect(await following.done).toMatchObject({ code: 0, stdout: 'a 1\na 2\n' });

  const waiting = person.start(['wait']);
  await waiting.sees('1 running');
  waiting.child.kill('SIGINT');
  expect(await waiting.done).toMatchObject({ code: 130, stderr: expect.stringContaining(`${task_id} goes on`) });

  await agent.rent();
  expect(await person.refused('cancel')).toContain('another machine is live');
  expect((await person.type(`cancel ${task_id}`)).stderr).toContain('was cancelled: 0 of 3 succeeded, 3 cancelled');
  const pulled = await person.type(`pull ${task_id} --trial 2`);
  expect(pulled).toMatchObject({ code: 1, stderr: 'Trial 2 is cancelled, and has saved nothing.\n' });
  expect(existsSync(join(person.dir, task_id))).toBe(false);
});

test.concurrent('a refused task leaves nothing stored or rented, and a failed setup shows its log', async () => {
  const { person, agent } = await newcomer();
  person.write({ code: '', 'task.yaml': 'command: "true"\ninstance_type: local\nmax_machine: 2\n' });
  const refused = await person.type('submit --push code -- true');
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('--gpu: say what to rent') });
  expect((await agent.call('storage.find')).objects.filter(({ status }) => status === 'available')).toEqual([]);
  expect(await person.refused('submit -f task.yaml')).toMatch(/task.yaml: max_machine: .*max_machines/);
  expect(await person.refused('submit --type local --image ubuntu -- true')).toMatch(/image/);
  expect(await person.refused('submit --type local --image ubuntu --registry-secret HUB -- true')).toContain(
    '--registry-secret',
  );
  expect((await agent.call('sandbox.list')).sandboxes).toEqual([]);

  const failed = await person.type('submit --type local --setup', 'echo no such package; exit 3', '--', 'true');
  expect(failed).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/The setup failed with exit code 3.*no such package/s),
  });
  expect(await person.ok('logs --trial 0')).toBe('no such package\n');
});
