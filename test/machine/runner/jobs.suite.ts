import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { outcomeFromReceipt } from '../../../contract/job';
import { LIMITS, MiB } from '../../../contract/limits';
import { couldNotClaim, SEGMENT_BYTES } from '../../../machine/runner/runner';
import { quoteWords } from '../../../machine/shell';
import { type Rented, until, useMachines } from '../machines';

const NOISY_START_UP = `
echo 'echo welcome; printf "receipt 2 label=x"; echo warning >&2' >~/.bashrc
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

/**
 * What a job's runner promises, on a machine with GNU's coreutils or with uutils'. With `rentWithImage` the jobs run in
 * containers, which have none of the machine's profiles, its home or `merv_run`.
 */
export function describeJobs(coreutils: 'GNU' | 'uutils', { rentWithImage = undefined } = {}) {
  const machines = useMachines();
  const rent = (options = {}) => (rentWithImage ?? machines.rent)({ ...options, coreutils });
  const onMachine = rentWithImage ? { describe() {}, test() {} } : { describe, test: test.concurrent };
  let box: Rented;

  beforeAll(async () => {
    box = await rent({ before: NOISY_START_UP });
    // In an image, the first job's log tells of the pull.
    await box.job('true');
  });

  test('the runner uses those coreutils, and tells the time in milliseconds', async () => {
    const version = (await box.ssh('date --version')).stdout;
    expect(version.includes('GNU coreutils')).toBe(coreutils === 'GNU');
    const before = Date.now();
    const { label } = await box.job('true');
    const meta = (await box.ssh(`cat ${box.access.home}/jobs/_${label}/meta`)).stdout;
    const started = Number(/ started=(\d+)/.exec(meta)[1]);
    expect(started).toBeGreaterThanOrEqual(before);
    expect(started).toBeLessThanOrEqual(Date.now());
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
  const alive = async (seconds: number) => Number(/\d+$/m.exec((await box.ssh(counting(seconds))).stdout)[0]);

  describe('stopping', () => {
    test.concurrent('a cancel kills every descendant before it answers, and no neighbour', async () => {
      const neighbour = await box.started('echo ready; sleep 7000');
      const label = await box.started(family(7001));
      expect((await box.runner.stop(label)).end).toMatchObject({ cause: 'cancel', code: 143 });
      expect([await alive(7001), await alive(7000)]).toEqual([0, 1]);
      expect((await box.runner.status(neighbour)).phase).toBe('running');
    });

    test.concurrent('the machine stops a job once it has neither printed nor changed its outputs', async () => {
      const work = (step: string) => `for n in $(seq 14); do ${step}; sleep 0.5; done`;
      const command = `mkdir -p quiet/deep; touch -d tomorrow quiet/future
        ${work('echo >&2')}; ${work('echo >>quiet/deep/log')}; echo hung; sleep 600`;
      const job = await box.job(command, { stallTimeoutSeconds: 5, outputs: '/workspace/quiet' });
      expect(job).toMatchObject({ cause: 'timeout', stdout: 'hung\n', evidence: { wasStalled: true } });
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
      const label = await box.started(
        `trap 'echo term; sleep 1; echo saved; exit 0' TERM; echo ready; sleep 600 & wait`,
      );
      const [{ end }] = await Promise.all([1, 2, 3].map(() => box.runner.stop(label)));
      expect(end).toMatchObject({ cause: 'cancel', code: 0 });
      expect(outcomeFromReceipt(end.cause, end.code)).toMatchObject({ state: 'cancelled', exit_code: 143 });
      expect(String(await box.bytes(label))).toBe('ready\nterm\nsaved\n');
    });

    test.concurrent('jobs that are slow to stop hold up no other call', async () => {
      const slow = `trap 'echo >>asked; until [ -e free ]; do sleep 0.3; done; exit 9' TERM; echo ready; sleep 600 & wait`;
      const labels = await Promise.all(Array.from({ length: 6 }, () => box.started(slow, { stopGraceSeconds: 60 })));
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

  describe('outcomes', () => {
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
      '2 reason=exit code=0 leftovers=0 finished=1',
      '2 reason=exit code=0 leftovers=0 finished=1 en',
      '2 reason=exit code= leftovers=0 finished=1 end',
      '2 reason=exit leftovers=0 finished=1 end',
      '2 reason=exit code=256 leftovers=0 finished=1 end',
      '2 reason=exit code=0 code=1 leftovers=0 finished=1 end',
      '2 reason=done code=0 leftovers=0 finished=1 end',
      '3 reason=exit code=0 leftovers=0 finished=1 end',
      '\0\0\0',
    ])('the sentinel %j is no outcome', async (sentinel) => {
      const { label } = await box.job('true');
      await box.ssh(`cat >${box.access.home}/jobs/_${label}/exit`, `${sentinel}\n`.trimStart());
      expect((await box.runner.status(label)).end).toMatchObject({ cause: 'lost', code: null });
    });

    test.concurrent('fields are read by name, and those that a later runner adds are ignored', async () => {
      const { label } = await box.job('true');
      const folder = `${box.access.home}/jobs/_${label}`;
      await box.ssh(`cat >${folder}/exit`, '2 finished=1 exit_code=9 code=3 peak=* leftovers=1 reason=timeout end\n');
      await box.ssh(`cat >${folder}/meta`, '2 tag=1 image_kind=x started=1 kind=merv_run timeout=0\n');
      expect(await box.runner.status(label)).toMatchObject({
        kind: 'merv_run',
        end: { cause: 'timeout', code: 3, leftovers: true },
      });
    });

    onMachine.test('a profile that ends the shell is not a success', async () => {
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

    /** Its runner is on a disk of 8 MiB. Beside that it has /tmp, where it is allowed to use that. */
    const rentSmall = () => rent({ shmBytes: 8 * MiB, before: 'mkdir /dev/shm/merv; ln -s /dev/shm/merv ~/.merv' });

    onMachine.test('on a full disk no output is lost, and a job that frees space starts, once', async () => {
      const small = await rentSmall();
      await small.ssh(`echo export MERV_EXPERIMENT_DIR=/dev/shm >>${small.access.home}/env`);
      const filled = await small.job(
        'sleep 1; cat /dev/zero >/dev/shm/filler; seq 1500000; echo Traceback >&2; exit 7',
      );
      expect([filled.code, filled.evidence.diskWasFull]).toEqual([7, true]);
      expect(filled.stderr).toMatch(/No space left on device.*\nTraceback\n$/);
      expect((await small.runner.status(filled.label)).dropped).toBe(false);
      expect(filled.stdout.split('\n').findIndex((line, index) => line !== String(index + 1))).toBe(1_500_000);
      await small.runner.forget(filled.label);
      expect((await small.ssh('find /tmp/.merv-* -type f')).stdout).toBe('');

      // It is nearly full already, and has room for a job's folder.
      await small.ssh('cat /dev/zero >>/dev/shm/filler; truncate -s -700K /dev/shm/filler');
      expect(await small.job('ls /nope')).toMatchObject({ code: 2, evidence: { diskWasFull: false } });

      await small.ssh('cat /dev/zero >>/dev/shm/filler');
      expect(await small.job('exit 3')).toMatchObject({ code: 3, evidence: { diskWasFull: false } });
      expect(await small.ssh('merv_run full -- echo launched')).toMatchObject({ code: 0 });
      await small.ended('full');
      expect(String(await small.bytes('full'))).toBe('launched\n');
      const freed = await small.job('echo run >>runs; rm -v /dev/shm/filler');
      expect(freed).toMatchObject({ code: 0, stdout: "removed '/dev/shm/filler'\n" });

      // A reboot empties the memory, and the label stays claimed.
      await small.ssh('rm -r /tmp/.merv-*');
      expect((await small.launch('echo run >>runs', {}, freed.label)).phase).toBe('absent');
      expect(readFileSync(small.file('runs'), 'utf8')).toBe('run\n');
    });

    onMachine.test('with no room anywhere a job keeps its true code, and a new one does not start', async () => {
      const small = await rentSmall();
      await small.ssh(`touch /tmp/.merv-${small.uid.slice('sbx_'.length)}`);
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

  onMachine.describe('after rm -rf ~/.merv', () => {
    const WIPE = 'rm -rf ~/.merv';

    test.concurrent('the job that did it keeps its exit code and its whole log, and the next job runs', async () => {
      const own = await rent();
      expect(await own.job(`echo before; ${WIPE}; echo after; exit 7`)).toMatchObject({
        cause: 'exit',
        code: 7,
        stdout: 'before\nafter\n',
      });
      expect(await own.job('echo $RP_DATASET_DIR')).toMatchObject({ code: 0, stdout: '/workspace/data\n' });
      const repeated = own.ssh('merv_run used -- true');
      await own.runner.restoreLabels(['used', 'next-1']);
      expect(await repeated).toMatchObject({ code: 2, stderr: expect.stringContaining('was used') });
      expect(await own.ssh('merv_run next -- true')).toMatchObject({ code: 0, stderr: '' });
    });

    test.concurrent('running jobs are still followed, cancelled, closed and never started again', async () => {
      const own = await rent();
      const gated = 'echo run >>runs; echo ready; until [ -e go ]; do sleep 0.1; done; echo went; exit 5';
      const [finishes, cancelled] = await Promise.all([
        own.started(gated),
        own.started(`(ulimit -S -x unlimited; exec sleep 7200) & setsid -f sleep 7200
          (trap 'touch saving; until [ -e saved ]; do sleep 0.1; done' TERM; echo ready; sleep 7200 & wait) & wait`),
      ]);
      await own.ssh(`merv_run closed -- sh -c 'touch began; exec sleep 7200'
        until [ -e began ]; do sleep 0.1; done; ${WIPE}`);

      expect(await own.launch(gated, {}, finishes)).toMatchObject({ phase: 'running' });
      expect(String(await own.bytes(finishes))).toBe('ready\n');
      expect((await own.runner.idleness()).jobs).toBe(3);
      const stopping = own.runner.stop(cancelled);
      await until(() => existsSync(own.file('saving')));
      expect((await own.runner.status(cancelled)).phase).toBe('running');
      await Promise.all([stopping, own.ssh('touch saved')]);
      expect((await own.ended(cancelled)).end).toMatchObject({ cause: 'cancel' });
      await own.ssh(`${WIPE}/*/jobs; touch go`);
      expect((await own.ended(finishes)).end).toMatchObject({ cause: 'exit', code: 5 });
      expect(String(await own.bytes(finishes))).toBe('ready\nwent\n');
      const closed = (await own.runner.close()).find(({ label }) => label === 'closed');
      expect(closed).toMatchObject({ kind: 'merv_run', end: { cause: 'lease_ended' } });
      expect((await own.ssh(`${counting(7200)}; cat runs`)).stdout).toBe('0\nrun\n');
    });

    test.concurrent('a timeout holds with no service to repair anything', async () => {
      const own = await rent();
      const command = `trap 'touch stopped; exit 0' TERM; sleep 0.5; ${WIPE}; sleep 600 & wait`;
      const { label } = await own.launch(command, { timeoutSeconds: 8 });
      await until(() => existsSync(own.file('stopped')));
      expect((await own.ended(label)).end.cause).toBe('timeout');
    });

    test.concurrent('a launch that is tried again does not repeat a job whose receipt went', async () => {
      const own = await rent();
      const { label } = await own.job('echo run >>runs');
      await own.ssh(WIPE);
      expect(await own.launch('echo run >>runs', { retryAgeSeconds: 60 }, label)).toMatchObject({ phase: 'absent' });
      expect(readFileSync(own.file('runs'), 'utf8')).toBe('run\n');
    });
  });

  describe('the command arrives as it was written', () => {
    test.concurrent.each([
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

    onMachine.test("it has what the login's profile sets", async () => {
      const job = await box.job('python; conda activate; echo $FROM_PROFILE; pwd');
      expect(job).toMatchObject({ code: 0, stdout: 'from conda\nconda activate\nyes\n/workspace\n', stderr: '' });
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

  describe('logs', () => {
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

    test.concurrent('many small writes arrive whole, also where one of them crosses into the next segment', async () => {
      const writes = `head -c ${SEGMENT_BYTES - 5000} /dev/zero; for i in $(seq 3000); do echo "line $i"; done`;
      const { label } = await box.launch(writes);
      await box.ended(label);
      const lines = Array.from({ length: 3000 }, (_, i) => `line ${i + 1}\n`).join('');
      expect(String((await box.bytes(label)).subarray(SEGMENT_BYTES - 5000))).toBe(lines);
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

  onMachine.describe('merv_run', () => {
    test.concurrent.each([
      ['slip', '"python train.py --lr=0.1"', 127],
      ['dash', '-', 127],
      ['setting', 'A=b', 127],
      ['folder', './lr=0.1/run', 7],
      ['settings', `PATH=/nowhere CODE=5 /bin/sh -c 'exit $CODE'`, 5],
    ])('a word with a = or a - is not taken for a success: %s', async (label, command, code) => {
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
      await box.job(`merv_run arguments -- printf '%s\\0' ${quoteWords(args)}`);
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
}
