import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { durationToSeconds } from '../../cli/flags';
import { createProgram } from '../../cli/usage';
import { DEFAULT_TIMINGS } from '../../contract/settings';
import { freePort } from '../support/ports';
import { Person } from './person';

const dir = mkdtempSync(join(tmpdir(), 'merv-usage-'));
afterAll(() => rmSync(dir, { recursive: true, force: true }));

async function withNoService() {
  const url = `http://127.0.0.1:${await freePort()}`;
  return new Person(dir, { url, api_key: 'mk_none', admin_key: 'ma_none', project_id: 'none' });
}

test('durations are read as people type them, and never guessed', () => {
  const typed = ['45s', '90m', ' 2H ', '1h30m', '1.5 hours', '2 days', '10 mins', '3hrs', '1w'];
  expect(typed.map(durationToSeconds)).toEqual([45, 5400, 7200, 5400, 5400, 172_800, 600, 10_800, 604_800]);
  for (const text of ['30', '', '0m', '-1h', '1h30', '2 months', '1,5h', 'run-2h', '5ms'])
    expect([text, durationToSeconds(text)]).toEqual([text, undefined]);
});

test.each([
  ['rent', 'Say what to rent'],
  ['rent --gpu h100 --for 30', 'with its unit'],
  ['rent --gpi\u001b[2J h100', 'unknown option'],
  ['extend 30', 'with its unit'],
  ['run python train.py --gpu 0', 'after --'],
  ['run --for 5m -- true', 'only to a new machine'],
  ['run --gpu h100 --stop-grace 10m -- true', 'at most 540s'],
  ['update', 'Say what to change'],
  ['update --clear gpu', 'retain, idle'],
  ['run --gpu h100 --push nowhere -- true', 'no "nowhere" here'],
  ['run --gpu h100 --pull /etc -- true', '--pull: "/etc" is outside /workspace'],
  ['run --gpu h100 --pull ../up -- true', '--pull: "../up" is outside /workspace'],
  ['submit --gpu h100 python train.py', 'after --'],
  ['submit --gpu h100 --matrix LR=1,2 -- python train.py --lr=$LR', '$LR would reach the program as that text'],
  ['submit -f nowhere.yaml', 'Cannot read nowhere.yaml'],
  ['pull results --trial 1', "a task's full id"],
  ['release ', 'The name is empty'],
  ['rent --gpu h100', 'No gateway answered'],
])('%j is refused in one line that says %j', async (line, cause) => {
  const message = await (await withNoService()).refused(line);
  expect(message).toContain(cause);
  expect(message).not.toContain('\u001b');
});

test('doctor names what is missing, and exits 1', async () => {
  const { code, stdout } = await (await withNoService()).type('doctor');
  expect(code).toBe(1);
  expect(stdout).toMatch(/^ok +rsync/m);
  expect(stdout).toMatch(/^FAIL +service +No gateway answered.*merv-sandboxes dev/m);
});

test("no command for people loads Temporal's SDK or a cloud's", async () => {
  const person = await withNoService();
  const commands = join(__dirname, '../../dist/cli/commands');
  const serviceCommands = ['demo.js', 'dev.js', 'gateway.js', 'mcp.js', 'provider-smoke.js', 'service.js', 'worker.js'];
  const files = readdirSync(commands).filter((file) => file.endsWith('.js') && !serviceCommands.includes(file));
  person.write({
    'list.js': `for (const file of ${JSON.stringify(files)}) require(${JSON.stringify(commands)} + '/' + file);
      process.on('exit', () => console.log(Object.keys(require.cache).join('\\n')));`,
  });
  const { stdout } = await person.start(['ls'], { env: { NODE_OPTIONS: '--require ./list.js' } }).done;
  expect(stdout).toContain('commands/run.js');
  expect(stdout).not.toMatch(/@temporalio|@aws-sdk|@azure|@google-cloud|better-sqlite3|ssh2/);
});

test('Ctrl-C at the prompt for a secret ends the command as interrupted', async () => {
  const setting = (await withNoService()).start(['secret', 'set', 'TOKEN'], { columns: 80 });
  await setting.sees('Value of TOKEN');
  setting.child.stdin.write('\u0003');
  expect(await setting.done).toMatchObject({ code: 130, stdout: expect.not.stringMatching(/Error|Warning/) });
});

test('the manual names every command, flag and setting', () => {
  const read = (path: string) => readFileSync(join(__dirname, '../..', path), 'utf8');
  const withSubcommands = (command) => [command, ...command.commands.flatMap(withSubcommands)];
  const program = createProgram();
  const names = [
    ...program.commands.map((command) => `\`${command.name()}`),
    ...program.commands.flatMap(withSubcommands).flatMap((command) => command.options.map(({ long }) => long)),
    ...(read('cli/settings.ts') + read('cli/client/connection.ts')).match(/MERV_[A-Z_]*[A-Z]\b/g),
    ...Object.keys(DEFAULT_TIMINGS),
  ];
  const manual = read('docs/cli.md');
  expect(names.filter((name) => !manual.includes(name))).toEqual([]);
});
