// Runs the examples of the README, SKILL.md and the manual as they are written, against the real service and fake clouds.
// Only the user's own programs, such as train.py, are stand-ins.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { findTool } from '../../api/dispatch';
import { quote, quoteWords } from '../../machine/shell';
import { program } from '../../providers/local/programs';
import { findPythonTool } from '../../scripts/test-programs';
import { Person } from '../cli/person';
import { withGpus, withProgram } from '../fakes/guest';
import { FakeLambda } from '../fakes/lambda_labs';
import { FakeVast } from '../fakes/vast';
import { sh } from '../support/agent';
import { until } from '../support/until';
import { MAIN, startWorld } from '../support/world';
import { type Blanks, EXAMPLES, type Example, fillIn, ROOT, readCalls, showsCalls, USUAL_BLANKS } from './examples';

/** The lines that install, build and start the service, which this test has done. `npm run test:package` runs those. */
const SETTING_UP = /^(npm |npx |REFRESH_TOOLS=|pip install .*clients\/python|merv-sandboxes dev\b).*\n/gm;

/** Only these are run, so that an example on a new page cannot change the computer that runs the tests. */
const USERS_PAGES =
  /^(README|SKILL|agents|cli|files|first-run|images|jobs|local|operators|providers|python|saves|spot|tasks|troubleshooting|unattended|usage)$/;
const ADMINISTERS_HOST =
  /merv-sandboxes (service|worker|gateway|demo)\b|^(sudo|systemctl|docker|temporal) |^machine\//m;

/** The examples that are not run, with the reason. `examples.unit.test.ts` still checks their commands and calls. */
const NOT_RUN: [reason: string, applies: (example: Example) => boolean][] = [
  [
    'It shows no command or call',
    (example) => !['sh', 'python', 'ts'].includes(example.language) && !showsCalls(example),
  ],
  ['It only sets up', ({ text }) => text.replace(SETTING_UP, '').trim() === ''],
  [
    'It is about running or changing the service',
    ({ page, text }) => !USERS_PAGES.test(basename(page, '.md')) || ADMINISTERS_HOST.test(text),
  ],
  [
    'It needs Docker, as `npm run test:containers` has',
    ({ text }) => /--image|"image"/.test(text) && !NEEDS_OWN_PROJECT.test(text),
  ],
  ['It names an address outside this computer', ({ text }) => /:\/\/(?!127\.0\.0\.1)/.test(text)],
  ['The reader must fill in words of their own', ({ text }) => /<[a-z_]+>|USER@HOST/.test(text.replace(/ # .*/g, ''))],
];

/** An example that rents or changes settings gets a project of its own. The others share one, with a machine and a job. */
const NEEDS_OWN_PROJECT =
  /sandboxes (rent|submit|provider)|sandboxes run .*--(gpu|provider)|--admin|sandbox.request|task.submit/;

const TRAIN = `out=\${MERV_OUTPUT_DIR:-results}; mkdir -p "$out" results out old; echo '{"loss": 0.1, "accuracy": 0.9}' >"$out/metrics.json"; touch report.md out/loss.png`;
const MACHINE_IMAGE = [
  withGpus(8),
  withProgram('python', TRAIN),
  withProgram('pip', 'true'),
  `echo 'PATH=~/image:$PATH' >/etc/profile.d/stand-ins.sh\n`,
].join('');

/** What is on the reader's PATH. Each prompt gets an answer, and ssh reads its file from HOME and not from the account. */
const PROGRAMS = {
  'merv-sandboxes': `case $1 in ssh) answer=exit ;; secret) answer=a-token-of-mine ;; release) set -- "$@" --yes ;; *) answer=y ;; esac
echo $answer | ${quoteWords([process.execPath, MAIN])} "$@"`,
  ssh: `exec ${quote(program('ssh'))} -F "$HOME/.ssh/config" "$@"`,
  scp: `exec ${quote(program('scp'))} -F "$HOME/.ssh/config" "$@"`,
};

const [lambda, vast] = [new FakeLambda(), new FakeVast()];
let world;
let shared;
const readers = new Map<string, { person: Person; cwd: string }>();

jest.setTimeout(240_000);

beforeAll(async () => {
  vast.addHost({ machine_id: 301, gpu_name: 'H100 SXM', gpu_ram: 81_559, dph_base: 2, min_bid: 1, slots: 16 });
  vast.addHost({ machine_id: 302, gpu_name: 'A100 SXM4', gpu_ram: 81_920, dph_base: 1, min_bid: 0.5, slots: 16 });
  for (const cloud of [lambda, vast]) (await cloud.start()).image = MACHINE_IMAGE;
  world = await startWorld({ clouds: [lambda, vast] });
  mkdirSync(join(world.dir, 'bin'));
  for (const [name, text] of Object.entries(PROGRAMS)) {
    writeFileSync(join(world.dir, 'bin', name), `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  }
});

afterAll(async () => {
  await world?.stop();
  await Promise.all([lambda.stop(), vast.stop()]);
});

async function newProject() {
  const agent = await world.agent();
  for (const cloud of [lambda, vast]) {
    const account = { provider: cloud.provider, credentials: cloud.credentials(), settings: cloud.settings() };
    await agent.operator.call('provider.configure', { ...account, enabled: true });
  }
  await agent.operator.call('secret.set', { name: 'HF_TOKEN', value: 'a-token-of-mine' });
  return agent;
}

async function expectTaskToSucceed(agent, task_id: string) {
  const task = await until(async () => {
    const now = await agent.call('task.get', { task_id, wait_seconds: 30 });
    return !['queued', 'running'].includes(now.state) && now;
  }, 200_000);
  expect(task).toMatchObject({ state: 'succeeded' });
}

/** Starts again in a new project if an example has ended the machine. A task is run only once one is asked for. */
async function prepareSharedProject({ text }: Example) {
  const machine = await shared?.agent.call('sandbox.get', { sandbox_uid: shared.sandbox_uid });
  if (machine?.status !== 'running') {
    const agent = await newProject();
    const { sandbox_uid } = await agent.rent({ instance_type: lambda.offer.instance_type, experiment_id: 'tuning' });
    await agent.call('sandbox.attach', { sandbox_uid, experiment_id: 'my-experiment' });
    const job = await agent.run(sandbox_uid, 'python train.py', { name: 'train', outputs: 'results' });
    shared = { agent, sandbox_uid, job_id: job.job_id, artifact_id: job.artifact_id, wait_url: job.wait_url };
  }
  if (/tsk_…|sandboxes tasks?\b/.test(text) && !shared.task_id) {
    const task = {
      gpu: 'h100',
      command: 'python train.py',
      matrix: { LR: [1, 2, 3], SEED: [1, 2, 3] },
      trials_per_machine: 9,
    };
    shared.task_id = (await shared.agent.call('task.submit', task)).task_id;
    await expectTaskToSucceed(shared.agent, shared.task_id);
  }
  return shared;
}

/** Each page has a reader of its own, whose folder and files last from one example to the next. */
function findReader(page: string) {
  if (!readers.has(page)) {
    const person = new Person(world.dir, undefined, 'reader ');
    person.write({
      'train.py': '',
      'requirements.txt': '',
      'llama/weights': '1',
      '../data/train.csv': '',
      '../.ssh/config': '',
    });
    const taskFile = EXAMPLES.find((each) => each.page === page && each.language === 'yaml');
    if (taskFile) person.write({ 'task.yaml': taskFile.text });
    readers.set(page, { person, cwd: person.dir });
  }
  return readers.get(page);
}

function toCommand({ language, text }: Example, agent): string[] {
  if (language === 'python') return [findPythonTool('python'), '-B', '-c', text];
  if (language === 'ts') {
    const source = text.replace("'merv-sandboxes'", JSON.stringify(join(ROOT, 'dist/api/client.js')));
    const program = `const apiKey = '${agent.key}';\n${source.replace('http://127.0.0.1:8787', world.url)}`;
    return [process.execPath, '--input-type=module', '--eval', program];
  }
  const isTypedOnMachine = text.startsWith('merv_run');
  const script = isTypedOnMachine ? `merv-sandboxes ssh -- ${quote(text)}` : text.replace(SETTING_UP, '');
  return ['bash', '-eo', 'pipefail', '-c', `trap 'pwd >~/last-folder' EXIT\n${script}`];
}

async function runAsProgram(example: Example, agent, blanks: Blanks) {
  const reader = findReader(example.page);
  const { HOME, PATH } = reader.person.env;
  const connection = { url: world.url, api_key: agent.key, admin_key: world.adminKey, project_id: agent.projectId };
  writeFileSync(join(HOME, 'connection.json'), JSON.stringify(connection));
  const env = {
    ...reader.person.env,
    PATH: `${join(world.dir, 'bin')}:${PATH}`,
    PYTHONPATH: join(ROOT, 'clients/python'),
    wait_url: blanks.wait_url,
  };
  const command = toCommand({ ...example, text: fillIn(example.text, blanks) }, agent);
  const { code, stdout, stderr } = await sh(quoteWords(command), { cwd: reader.cwd, env });
  expect(code === 0 ? '' : `Exit ${code}: ${stdout}${stderr}`).toBe('');
  if (example.language === 'sh') reader.cwd = readFileSync(join(HOME, 'last-folder'), 'utf8').trimEnd();
}

async function runAsCalls(example: Example, agent, blanks: Blanks) {
  const text = example.text.replace('<the key>', lambda.secret());
  for (const { tool, input } of readCalls({ ...example, text }, blanks)) {
    const reply = await (findTool(tool).access === 'admin' ? agent.operator : agent).call(tool, input);
    if (tool === 'sandbox.request')
      blanks.sandbox_uid = (await agent.waitFor(reply.sandbox_uid, 'running')).sandbox_uid;
    if (tool === 'sandbox.run') {
      const job = await agent.awaitEnd(reply);
      expect(job).toMatchObject({ state: 'succeeded' });
      blanks.artifact_id = job.artifact_id ?? blanks.artifact_id;
    }
    if (tool === 'task.submit') await expectTaskToSucceed(agent, reply.task_id);
  }
}

const runnable = EXAMPLES.filter((example) => !NOT_RUN.some(([, applies]) => applies(example)));
const distinct = runnable.filter(({ text }, index) => runnable.findIndex((other) => other.text === text) === index);

test.each(distinct.map((example) => [`${example.page}:${example.line}`, example]))(
  '%s works',
  async (_, example: Example) => {
    const hasOwnProject =
      NEEDS_OWN_PROJECT.test(example.text) || (example.language === 'json' && !/_…/.test(example.text));
    const { agent, ...ids } = hasOwnProject ? { agent: await newProject() } : await prepareSharedProject(example);
    const blanks = { ...USUAL_BLANKS, instance_type: lambda.offer.instance_type, public_key: agent.publicKey, ...ids };
    try {
      await (showsCalls(example) ? runAsCalls : runAsProgram)(example, agent, blanks);
    } finally {
      if (hasOwnProject) await agent.operator.call('sandbox.terminate', { all: true });
    }
  },
);
