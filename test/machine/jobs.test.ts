import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { outcomeOf } from '../../contract/job';
import { LIMITS, MiB } from '../../contract/limits';
import { couldNotClaim, SEGMENT_BYTES } from '../../machine/runner';
import { words } from '../../machine/shell';
import { type Rented, until, useMachines } from './machines';

const { rent } = useMachines();
let box: Rented;

const NOISY_START_UP = `
echo 'echo welcome; printf "receipt 1 x"; echo warning >&2' >~/.bashrc
cat >~/.profile <<'END'
echo welcome; echo warning >&2
set -eux
trap 'echo goodbye' EXIT
declare -x FROM_PROFILE=yes
export PATH=$HOME/conda/bin:$PATH
conda() { echo "conda $1"; }
cd /
END
mkdir -p ~/conda/bin
printf '#!/bin/sh\\necho from conda\\n' >~/conda/bin/python && chmod +x ~/conda/bin/python`;

beforeAll(async () => {
  box = await rent({ before: NOISY_START_UP });
});

/** Each descendant is a `sleep` of that many seconds, by which the machine's processes are counted. */
const family = (seconds: number) => `
  (sleep ${seconds} & sleep ${seconds}) &
  setsid -f sleep ${seconds}
  env -i setsid -f sh -c 'trap "" TERM; exec sleep ${seconds}'
  (ulimit -S -x unlimited; exec sleep ${seconds}) &
  until [ "$(${counting(seconds)})" = 5 ]; do sleep 0.1; done; echo ready; wait`;
const counting = (seconds: number) =>
  `cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' : | grep -ao '[s]leep:${seconds}:' | wc -l`;
const alive = async (seconds: number) => Number((await box.job(counting(seconds))).stdout);

describe('W5: stopping', () => {
  test.concurrent('a cancel kills every descendant before it answers, and no neighbour', async () => {
    const neighbour = await box.started('echo ready; sleep 7000');
    const label = await box.started(family(7001));
    expect((await box.runner.stop(label)).end).toMatchObject({ cause: 'cancel', code: 143 });
    expect([await alive(7001), await alive(7000)]).toEqual([0, 1]);
    expect((await box.runner.status(neighbour)).phase).toBe('running');
  });

  test.concurrent('the machine enforces a timeout by itself, on every descendant', async () => {
    const { label } = await box.launch(`trap '' TERM; ${family(7002)}`, { timeoutSeconds: 3 });
    expect((await box.ended(label)).end).toMatchObject({ cause: 'timeout' });
    expect(await alive(7002)).toBe(0);
  });

  test.concurrent('what a job leaves running is killed, and the receipt says so', async () => {
    expect(await box.job('sleep 7003 & setsid -f sleep 7003; echo done')).toMatchObject({
      code: 0,
      leftovers: true,
      stdout: 'done\n',
    });
    expect(await alive(7003)).toBe(0);
  });

  test.concurrent('a process that got away with the output pipe does not hold the job open', async () => {
    const getAway = `(ulimit -S -x unlimited; setsid -f sh -c ': >away; exec sleep 7004')`;
    const job = await box.job(`${getAway}; until [ -e away ]; do sleep 0.1; done; echo done`);
    expect(job).toMatchObject({ cause: 'exit', code: 0, stdout: 'done\n' });
  });

  test.concurrent('a job gets one SIGTERM, and time for a last checkpoint', async () => {
    const label = await box.started(`trap 'echo term; sleep 1; echo saved; exit 0' TERM; echo ready; sleep 600 & wait`);
    const [{ end }] = await Promise.all([1, 2, 3].map(() => box.runner.stop(label)));
    expect(end).toMatchObject({ cause: 'cancel', code: 0 });
    expect(outcomeOf(end.cause, end.code)).toMatchObject({ state: 'cancelled', exit_code: 143 });
    expect(String(await box.bytes(label))).toBe('ready\nterm\nsaved\n');
  });

  test.concurrent('jobs that are slow to stop hold up no other call', async () => {
    const slow = `trap 'echo >>asked; until [ -e free ]; do sleep 0.3; done; exit 9' TERM; echo ready; sleep 600 & wait`;
    const labels = await Promise.all(Array.from({ length: 6 }, () => box.started(slow)));
    const stops = Promise.all(labels.map((label) => box.runner.stop(label)));
    await until(() => readFileSync(box.file('asked')).length === 6);
    await box.job('touch free');
    expect((await stops).map(({ end }) => end.code)).toEqual(Array(6).fill(9));
  });

  test.concurrent('a cancel that overtakes its launch runs nothing', async () => {
    expect((await box.runner.stop('overtaken')).end.cause).toBe('cancel');
    expect((await box.launch('touch overtaken', {}, 'overtaken')).end.cause).toBe('cancel');
    expect(existsSync(box.file('overtaken'))).toBe(false);
  });

  test.concurrent('a cancel after the end changes nothing', async () => {
    const { label } = await box.job('exit 3', { timeoutSeconds: 600 });
    expect((await box.runner.stop(label)).end).toMatchObject({ cause: 'exit', code: 3 });
  });
});

describe('W2: outcomes', () => {
  test.concurrent.each([
    ['exit 255', 255],
    ['no-such-command', 127],
    ['/etc/passwd', 126],
    ['kill -KILL $$', 137],
    ['kill 0', 143],
    ['kill -INT $$; sleep 5', 130],
    ['if then', 2],
    ['false | true', 0],
    ['exec false', 1],
    ['set -o pipefail; yes | head -n 1', 141],
  ])('%s exits with %i', async (command, code) => {
    expect(await box.job(command)).toMatchObject({ cause: 'exit', code });
  });

  test.concurrent('a missing folder is a failed launch that names it', async () => {
    const job = await box.job('echo ran', { cwd: "/workspace/it's not here" });
    expect(job).toMatchObject({ cause: 'launch_failed', code: 1, stdout: '' });
    expect(job.stderr).toContain("/workspace/it's not here");
  });

  test.concurrent('a job that exits 0 at its timeout has timed out', async () => {
    expect((await box.job(`trap 'exit 0' TERM; sleep 600 & wait`, { timeoutSeconds: 1 })).cause).toBe('timeout');
  });

  test.concurrent.each([
    '',
    '1 exit',
    '1 exit 0 0 1700000000000',
    '1 exit 0 0 1700000000000 en',
    '1 exit  0 1 end',
    '2 exit 0 0 1 end',
    '1 exit 999 0 1 end',
    '\0\0\0',
  ])('the sentinel %j is no outcome', async (sentinel) => {
    const { label } = await box.job('true');
    await box.ssh(`cat >${box.access.home}/jobs/_${label}/exit`, `${sentinel}\n`.trimStart());
    expect((await box.runner.status(label)).end).toMatchObject({ cause: 'lost', code: null });
  });

  test.concurrent('a profile that ends the shell is not a success', async () => {
    const other = await rent({ before: `echo 'exec true' >~/.bash_profile` }).catch((error) => error);
    expect(other.message).toContain('The job runner does not work');

    const later = await rent();
    await later.job(`echo 'exit 0' >~/.bash_profile`);
    expect(await later.job('echo ran')).toMatchObject({
      cause: 'launch_failed',
      stdout: '',
      stderr: expect.stringContaining('profile'),
    });
  });

  test.concurrent('on a full disk a job keeps its true code, and a new one does not start', async () => {
    const small = await rent({ shmBytes: 2 * MiB, before: 'mkdir /dev/shm/merv; ln -s /dev/shm/merv ~/.merv' });
    const stuck = await small.started('echo ready; sleep 600');
    const { label } = await small.launch('cat /dev/zero >/dev/shm/filler; head -c 3000000 /dev/zero; exit 7');
    expect(await small.ended(label)).toMatchObject({ end: { cause: 'exit', code: 7 }, dropped: true });
    await small.ssh('cat /dev/zero >>/dev/shm/filler');

    expect(couldNotClaim(await small.launch('touch ran').catch((error) => error))).toBe(true);
    expect(await small.ssh('merv_run full -- touch ran')).toMatchObject({
      code: 1,
      stderr: 'merv_run: cannot write a receipt: is the disk full?\n',
    });
    expect(existsSync(small.file('ran'))).toBe(false);
    expect((await small.runner.stop(stuck)).end.cause).toBe('cancel');

    await small.ssh('rm /dev/shm/filler');
    expect(await small.job(`echo back; ls ${small.access.home}/tmp`)).toMatchObject({ code: 0, stdout: 'back\n' });
  });
});

describe('W7: the command arrives as it was written', () => {
  test.concurrent.each([
    ['a profile', 'python; conda activate; echo $FROM_PROFILE; pwd', 'from conda\nconda activate\nyes\n/workspace\n'],
    ['a here-document', `cat <<'END'\n$HOME 'a' "b" \\n\nEND`, `$HOME 'a' "b" \\n\n`],
    ['nested quotes', `sh -c "echo 'a \\"b\\"' é 😀" # it's a comment`, 'a "b" é 😀\n'],
    ['standard input', 'cat; read -r line; echo "$? $#"', '1 0\n'],
    ['a helper that writes last', 'exec > >(cat); echo piped', 'piped\n'],
    ['named streams', 'echo a >/dev/stdout; echo b >/dev/stdout', 'a\nb\n'],
    ['no stray descriptors', 'ls /proc/$$/fd; :', '0\n1\n2\n'],
    [
      'the environment',
      'echo $PYTHONUNBUFFERED $MERV_EXPERIMENT_DIR $RP_DATASET_DIR',
      '1 /workspace /workspace/data\n',
    ],
    ['the longest command', `${"#'".repeat(LIMITS.commandBytes / 2 - 8)}\necho long`, 'long\n'],
  ])('%s', async (_, command, stdout) => {
    expect(await box.job(command)).toMatchObject({ code: 0, stdout, stderr: '', leftovers: false });
  });

  test.concurrent('env values are exact, and are on no command line and in no file while the job runs', async () => {
    const env = { TOKEN: `it's "$(secret)"\n\\ 😀\n`, FROM_PROFILE: 'overridden', label: 'mine' };
    const search = `grep -rlsa -D skip 'secre[t])' /proc/[0-9]*/cmdline ~/.merv`;
    const job = await box.job(`${search}; printf %s "$TOKEN$FROM_PROFILE$label"`, { env });
    expect(job.stdout).toBe(`${env.TOKEN}overriddenmine`);
  });

  test.concurrent('a refusal is not mixed with what start-up files print', async () => {
    await expect(box.machine.call('files', ['stat', '/workspace', 'x'])).rejects.toThrow(/^"x" does not exist\.$/);
  });

  test.concurrent('a launch whose input lost its start or its end runs nothing', async () => {
    for (const stdin of [`touch cut\ncwd='/' complete='1'`, `command='touch /workspace/cut' cwd='/'`]) {
      await expect(box.machine.call('runner', ['launch', 'cut', 0, 1], { stdin })).rejects.toThrow();
    }
    expect((await box.runner.status('cut')).phase).toBe('absent');
  });
});

describe('W8: logs', () => {
  const sha256 = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');

  test.concurrent('any bytes come back in steps of one, also with no newline while the job runs', async () => {
    const label = await box.started(String.raw`printf '\0\377😀\r\033[1mready'; sleep 600`);
    const wanted = Buffer.concat([Buffer.from([0, 255]), Buffer.from('😀\r\x1b[1mready')]);
    const steps = await Promise.all([...wanted.keys()].map((at) => box.runner.read(label, 'stdout', at, at + 1)));
    expect(Buffer.concat(steps)).toEqual(wanted);
    expect(await box.runner.read(label, 'stdout', 0, wanted.length + 1)).toBeNull();
  });

  test.concurrent('nothing is skipped or repeated where segments meet', async () => {
    const { label } = await box.launch(`seq 1300000 | tee lines; head -c ${SEGMENT_BYTES} /dev/zero >&2`);
    expect((await box.ended(label)).stderr).toEqual({ start: 0, end: SEGMENT_BYTES });
    expect(sha256(await box.bytes(label))).toBe(sha256(readFileSync(box.file('lines'))));
  });

  test.concurrent('old bytes of one huge line expire, and the extent says so', async () => {
    const total = 100 * MiB;
    const { label } = await box.launch(`head -c ${total} /dev/zero; printf last`);
    const { stdout } = await box.ended(label);
    expect(stdout).toEqual({ start: 32 * MiB, end: total + 4 });
    expect(await box.runner.read(label, 'stdout', stdout.start - 1, stdout.start)).toBeNull();
    expect(String(await box.runner.read(label, 'stdout', total - 1, total + 4))).toBe('\0last');

    await box.runner.forget(label);
    expect(await box.runner.status(label)).toMatchObject({ end: { code: 0 }, stdout: { end: 0 } });
  });
});

describe('merv_run', () => {
  test.concurrent.each([
    ['slip', '"python train.py --lr=0.1"', 127],
    ['dash', '-', 127],
    ['setting', 'A=b', 127],
    ['folder', './lr=0.1/run', 7],
    ['settings', `PATH=/nowhere CODE=5 /bin/sh -c 'exit $CODE'`, 5],
  ])('W2: a word with a = or a - is not taken for a success: %s', async (label, command, code) => {
    await box.ssh(
      `mkdir -p ${label}/lr=0.1; cd ${label}; echo 'exit 7' >lr=0.1/run; chmod +x lr=0.1/run; merv_run ${label} -- ${command}`,
    );
    expect(await box.ended(label)).toMatchObject({ end: { cause: 'exit', code } });
  });

  test.concurrent('20 racing launches of one label run once', async () => {
    const race = `for i in $(seq 20); do { merv_run race -- sh -c 'echo ran >>race' >/dev/null; echo $?; } & done; wait`;
    const { stdout } = await box.job(race);
    expect(stdout.trim().split('\n').sort()).toEqual(['0', ...Array(19).fill('2')]);
    expect(await box.ended('race')).toMatchObject({ kind: 'merv_run', end: { cause: 'exit', code: 0 } });
    expect(readFileSync(box.file('race'), 'utf8')).toBe('ran\n');
  });

  test.concurrent.each([
    '',
    'x',
    'x --',
    'x touch bad',
    ...["''", '.', '..', '../x', "'a b'", 'é', "'a\nb'", 'x'.repeat(129)].map((label) => `${label} -- touch bad`),
  ])('merv_run %j exits 2 and runs nothing', async (args) => {
    expect(await box.job(`merv_run ${args}`)).toMatchObject({ code: 2, stdout: '' });
    expect(existsSync(box.file('bad'))).toBe(false);
  });

  test.concurrent('a watch hears of every label that is allowed', async () => {
    const labels = ['-n', '.x', '--', 'ready', 'x'.repeat(128)];
    const [unheard, stop] = [new Set(labels), new AbortController()];
    for await (const event of box.runner.watch(stop.signal)) {
      if (event === 'ready') await box.job(labels.map((label) => `merv_run ${label} -- true`).join(';'));
      else if (event.end?.code === 0) unheard.delete(event.label);
      if (unheard.size === 0) break;
    }
    stop.abort();
    expect([...unheard]).toEqual([]);
    await until(async () => (await box.job(`ls ${box.access.home}/watchers`)).stdout === '');
  });

  test.concurrent("it keeps the caller's arguments, folder and environment", async () => {
    const print = `sh -c 'printf "%s|" "$PWD" "$label" "$timeout" "$job" "$merv" "$environment" "$@"' sh`;
    const env = `label=cat timeout=5 job="it's" merv=m environment=prod`;
    await box.ssh(`mkdir 'a b' && cd 'a b' && ${env} merv_run exact -- ${print} '' '$HOME' "a'b" '*'`);
    await box.ended('exact');
    expect(String(await box.bytes('exact'))).toBe("/workspace/a b|cat|5|it's|m|prod||$HOME|a'b|*|");
    expect(await box.runner.command('exact')).toMatch(/ sh '' '\$HOME' 'a'\\''b' '\*'$/);
  });

  test.concurrent('any argument arrives as it was', async () => {
    const args = fc.sample(fc.string({ unit: fc.constantFrom(...`'"\\$\`\n *~=#-aé`) }), { seed: 20, numRuns: 100 });
    await box.job(`merv_run arguments -- printf '%s\\0' ${words(args)}`);
    await box.ended('arguments');
    expect(String(await box.bytes('arguments')).split('\0')).toEqual([...args, '']);
  });

  test.concurrent('killing by the text of its command line ends the job, and not its supervisor', async () => {
    await box.job('merv_run run7006 -- sleep 7006');
    await until(() => alive(7006));
    await box.job(`kill $(grep -lsaE '(sleep.|run)700[6]' /proc/[0-9]*/cmdline | cut -d/ -f3)`);
    expect((await box.ended('run7006')).end).toMatchObject({ cause: 'exit', code: 143 });
  });

  test.concurrent('an unknown command exits 127', async () => {
    await box.job('merv_run unknown -- no-such-command');
    expect((await box.ended('unknown')).end).toMatchObject({ cause: 'exit', code: 127 });
  });

  test.concurrent('a launch outlives the job that made it, whether that ends or is cancelled', async () => {
    expect(await box.job('merv_run first -- sleep 7005')).toMatchObject({ code: 0, leftovers: false });
    await box.runner.stop(await box.started('merv_run second -- sleep 7005; echo ready; sleep 600'));
    await until(async () => (await alive(7005)) === 2);
    expect((await box.runner.stop('first')).end.cause).toBe('cancel');
    expect((await box.runner.status('second')).phase).toBe('running');
  });
});
