import { writeFileSync } from 'node:fs';
import { rebootHost } from '../../providers/local/host';
import { sh } from '../support/agent';
import { GATE, KILL_SSHD, outcome, useWorld } from '../support/story';
import { until } from '../support/until';

const { rented } = useWorld();
const MiB = 2 ** 20;

test.concurrent('while SSH stalls a job stays running, and later has its true exit code', async () => {
  const { agent, sandbox_uid, facts, start, file, go, read } = await rented();
  const job = await start(`echo run >>runs; echo ready; until [ -e stall ]; do sleep 0.2; done
    listener=$(cat /run/sshd.pid); kill -STOP $listener
    kill -KILL $(grep -ls '^sshd' /proc/[0-9]*/comm | cut -d/ -f3 | grep -vx $listener)
    ${GATE}; echo unheard; kill -CONT $listener; exit 7`);
  writeFileSync(file('stall'), '');
  const get = () => agent.call('sandbox.get', { sandbox_uid });
  await until(async () => (await get()).reachable === false);
  expect(await get()).toMatchObject({ status: 'running', expires_at: facts.expires_at });
  const waiting = await agent.call('sandbox.job', { job_id: job.job_id });
  expect(outcome(waiting)).toEqual(['running', 'running', null, null]);
  go();
  expect(outcome(await agent.awaitEnd(job))).toEqual(['failed', 'finished', 7, 'exit']);
  expect([await agent.log(job.job_id), read('runs')]).toEqual(['ready\nunheard\n', 'run\n']);
  await until(async () => (await get()).reachable);
});

test.concurrent('a cancel or a timeout ends only once every descendant is dead, and spares a neighbour', async () => {
  const { agent, facts, sandbox_uid, start, go } = await rented();
  const family = `(sleep 9001 &); setsid sleep 9002 & trap 'seq 20000; exit 0' TERM
    (trap '' TERM; echo ready; exec sleep 9003) & wait`;
  const [neighbour, job] = await Promise.all([start(`echo ready; ${GATE}`), start(family)]);
  const timed = await agent.call('sandbox.run', { sandbox_uid, command: family, timeout_seconds: '2' });
  const { job_id } = job;
  expect(await agent.call('sandbox.job', { job_id, cancel: 'false' })).toMatchObject({ state: 'running' });
  const cancelled = await agent.awaitEnd(await agent.call('sandbox.job', { job_id, cancel: true }));
  expect(outcome(cancelled)).toEqual(['cancelled', 'finished', expect.any(Number), 'cancel']);
  expect(cancelled.exit_code).not.toBe(0);
  expect((await agent.log(job_id)).slice(-12)).toBe('19999\n20000\n');
  expect(outcome(await agent.awaitEnd(timed))).toEqual(['timed_out', 'finished', 124, 'timeout']);
  expect((await agent.ssh(facts, `cat /proc/[0-9]*/cmdline | tr '\\0' ' '`)).stdout).not.toMatch(/sleep 900/);
  go();
  const done = await agent.awaitEnd(neighbour);
  expect(outcome(done)).toEqual(['succeeded', 'finished', 0, 'exit']);
  expect(await agent.call('sandbox.job', { job_id: done.job_id, cancel: true })).toEqual(done);
});

test.concurrent('a job on a local machine cannot connect to Temporal', async () => {
  const { world, agent, run } = await rented();
  const job = await run(`: </dev/tcp/${world.temporalAddress.replace(':', '/')}`);
  expect(outcome(job)).toEqual(['failed', 'finished', 1, 'exit']);
  expect((await agent.call('sandbox.job', { job_id: job.job_id, stream: 'stderr' })).output.text).toMatch('refused');
});

test.concurrent('a machine with no Docker refuses an image at once, and records no job', async () => {
  const { agent, sandbox_uid } = await rented();
  const refuse = (more) =>
    agent.refused('sandbox.run', { sandbox_uid, command: 'true', image: 'lab/trainer', ...more });
  expect(await refuse({})).toMatchObject({
    code: 'invalid_input',
    message: expect.stringMatching(/cannot run images: .*Docker/),
  });
  expect((await refuse({ outputs: '/tmp/out' })).message).toContain('Nothing else outlives the container');
  expect((await agent.call('sandbox.runs', { sandbox_uid })).runs).toEqual([]);
  expect(await agent.run(sandbox_uid, 'true', { image: 'none' })).toMatchObject({ state: 'succeeded', image: null });
});

test.concurrent('only a plain exit 0 is a success', async () => {
  const { run } = await rented();
  for (const [command, code] of Object.entries({ 'exit 255': 255, 'no-such-command': 127, 'kill -KILL $$': 137 })) {
    expect(outcome(await run(command))).toEqual(['failed', 'finished', code, 'exit']);
  }
  const unstarted = await run('true', { cwd: 'no such folder' });
  expect(outcome(unstarted)).toEqual(['failed', 'finished', expect.any(Number), 'launch_failed']);
  expect(unstarted.exit_code).not.toBe(0);
  expect(unstarted.stderr_tail).toContain('no such folder');
});

test.concurrent('a job whose wrapper is killed, or whose machine restarts, is lost and does not run again', async () => {
  const { agent, dir, start, run, read } = await rented({ experiment_id: 'e' });
  const lost = ['failed', 'lost', null, 'lost'];
  expect(outcome(await run(`kill -KILL $PPID; ${GATE}`))).toEqual(lost);
  const job = await start(`echo run >>runs; echo ready; ${GATE}`);
  await rebootHost(dir);
  expect(outcome(await agent.awaitEnd(job))).toEqual(lost);
  expect([await agent.log(job.job_id), read('runs')]).toEqual(['ready\n', 'run\n']);
  expect(await agent.call('experiment.get', { experiment_id: 'e' })).toMatchObject({ status: 'running' });
  expect((await sh(`curl -sS ${job.wait_url}`)).stdout).toContain(`done ${job.label} status=lost exit_code=none\n`);
});

test.concurrent("a command runs as written, in a login's environment, and leaves nothing running", async () => {
  const { run } = await rented();
  const profile = 'echo noise; echo noise >&2; export PATH=$PATH:/opt/conda/bin';
  await run(`mkdir 'a b'; for file in ~/.bashrc ~/.profile; do echo '${profile}' >>$file; done`);
  const command = `cat <<'END'\n$HOME "it's" \\n\nEND\nread -r line || echo no input
    [[ $PATH == */opt/conda/bin* ]] && echo "$PWD $PYTHONUNBUFFERED $N [$EMPTY] $ODD"; echo oops >&2 # the end`;
  const job = await run(command, { cwd: 'a b', env: { N: 3, EMPTY: '', ODD: `'$(id)"` } });
  expect(job).toMatchObject({
    id: job.job_id,
    label: job.job_id,
    name: expect.stringMatching(/^cat <<'END' .{40,50}…$/),
    command,
    exit_code: 0,
    killed_leftovers: false,
    artifact_id: null,
    stdout_tail: `$HOME "it's" \\n\nno input\n/workspace/a b 1 3 [] '$(id)"\n`,
    stderr_tail: 'oops\n',
  });
  const times = [job.created_at, job.started_at, job.finished_at];
  expect(times.map((time) => new Date(time).toISOString())).toEqual([...times].sort());
  expect(await run('sleep 9000 & echo $! >child', { name: 'parent' })).toMatchObject({
    name: 'parent',
    exit_code: 0,
    killed_leftovers: true,
    hint: expect.stringContaining('killed'),
  });
  expect(await run('kill -0 $(cat child)')).toMatchObject({ exit_code: 1 });
});

test.concurrent('any bytes can be paged in tiny steps, while the job runs and after release', async () => {
  const { agent, sandbox_uid, start, go } = await rented();
  const job = await start(`printf 'ready é\\0\\377😀\\360\\237'; ${GATE}; printf '\\230\\200 end'`);
  const { job_id, cursor } = job;
  const read = async (range) => (await agent.call('sandbox.job', { job_id, stream: 'stdout', ...range })).output;
  expect(await read({})).toMatchObject({ text: 'ready é\0\uFFFD😀', end: 14, total_length: 16, complete: false });
  const idle = await agent.call('sandbox.job', { job_id, after: cursor, wait_seconds: 0.2 });
  expect(idle).toMatchObject({ cursor, next: { tool: 'sandbox.job', arguments: { after: cursor, wait_seconds: 30 } } });
  const waiting = read({ offset: 14, wait_seconds: 30 });
  go();
  expect(await waiting).toMatchObject({ start: 14, text: '😀 end' });
  const ended = await agent.follow(idle);
  expect([ended.state, ended.next, ended.cursor === cursor]).toEqual(['succeeded', undefined, false]);

  await agent.release(sandbox_uid);
  const whole = await read({});
  const text = 'ready é\0\uFFFD😀😀 end';
  const extent = { stream: 'stdout', total_length: 22, available_start: 0 };
  expect(whole).toEqual({ ...extent, text, start: 0, end: 22, complete: true, truncated: false });
  expect(ended.outputs).toEqual([extent, { stream: 'stderr', total_length: 0, available_start: 0 }]);
  let paged = '';
  for (let offset = 0; offset < 22; ) {
    const page = await read({ offset, limit: 1 });
    expect(page).toMatchObject({ start: offset, truncated: true });
    [offset, paged] = [page.end, paged + page.text];
  }
  expect(paged).toBe(text);
  expect(await read({ tail: 6 })).toMatchObject({ text: ' end', start: 18 });
  expect(await read({ offset: 999 })).toMatchObject({ text: '', start: 22, end: 22 });
  expect(await agent.refused('sandbox.job', { job_id, tail: 1, offset: 1 })).toMatchObject({ status: 400 });
});

test.concurrent('of one huge line the last 64 MiB stay, and the extent says so', async () => {
  const { agent, run } = await rented();
  const { job_id, outputs } = await run(`head -c 80M /dev/zero | tr '\\0' x; printf end`);
  const [{ total_length, available_start }] = outputs;
  expect(total_length).toBe(80 * MiB + 3);
  expect(available_start).toBeGreaterThan(0);
  expect(total_length - available_start).toBeGreaterThanOrEqual(64 * MiB);
  const read = async (range) => (await agent.call('sandbox.job', { job_id, stream: 'stdout', ...range })).output;
  expect(await read({})).toMatchObject({ text: `${'x'.repeat(4093)}end`, truncated: true });
  expect(await read({ offset: 0 })).toMatchObject({ start: available_start, end: available_start + 4096 });
  expect((await read({ offset: 0, limit: 9 * MiB })).text.length).toBe(MiB);
});

test.concurrent('runs and terminal show the latest work, and an experiment sees its own', async () => {
  const { agent, facts, sandbox_uid, start, go, run, launched } = await rented({ experiment_id: 'a' });
  await agent.call('sandbox.attach', { sandbox_uid, experiment_id: 'b' });
  const first = await run('exit 3', { experiment_id: 'b' });
  await agent.ssh(facts, 'merv_run shared -- true');
  const launch = await agent.awaitEnd(await launched('shared'));
  const job = await start(
    `printf '10%%\\r 50%%\\b\\b\\b\\b100%%\\n\\033[31mready\\033[0m\\r\\n'; ${GATE}; echo warned >&2; exit 4`,
  );
  const terminal = (input = {}) => agent.call('sandbox.terminal', { sandbox_uid, ...input });
  expect(await terminal()).toEqual({
    available: true,
    job_id: job.job_id,
    job_state: 'running',
    command_running: true,
    last_exit_code: null,
    truncated: false,
    transcript: '100%\nready\n',
  });
  const waiting = agent.call('sandbox.runs', { experiment_id: 'a', wait_seconds: 30 });
  go();
  expect((await waiting).runs).toMatchObject([{ id: job.id, exit_code: 4 }, { id: launch.id }]);
  const transcript = expect.stringMatching(/^100%\nready\n.*warned\n$/s);
  expect(await terminal()).toMatchObject({ command_running: false, last_exit_code: 4, transcript });
  expect(await terminal({ tail: 4 })).toMatchObject({ truncated: true, transcript: 'y\nd\n' });

  await agent.release(sandbox_uid);
  const { runs } = await agent.call('sandbox.runs', { experiment_id: 'b', wait_seconds: 30 });
  expect(runs).toMatchObject([{ id: launch.id, experiment_id: 'a' }, { id: first.id }]);
  const { next_page } = await agent.call('sandbox.runs', { sandbox_uid, limit: 2 });
  const rest = await agent.call('sandbox.runs', { sandbox_uid, page: next_page });
  expect(rest).toMatchObject({ runs: [{ id: first.id }], next_page: null });
});

test.concurrent('20 racing launches of one label run once, and wait_url wakes a sleeper with exact lines', async () => {
  const { agent, facts, go, read, launched } = await rented({ experiment_id: 'e' });
  const launch = `merv_run train.v-1 -- sh -c 'echo run >>runs; pwd; ${GATE}; exit 3' 2>/dev/null; echo $?`;
  const raced = await agent.ssh(facts, `mkdir sub; cd sub; for i in $(seq 20); do (${launch}) & done; wait`);
  const lines = raced.stdout.trim().split('\n').sort();
  expect(lines).toEqual(['0', ...Array(19).fill('2'), expect.stringContaining('train.v-1')]);
  const misused = await agent.ssh(facts, 'for l in .. a/b "a b"; do merv_run "$l" -- true; echo $?; done');
  expect(misused.stdout).toBe('2\n2\n2\n');
  const job = await launched('train.v-1');
  expect(job).toMatchObject({ state: 'running', status: 'running', experiment_id: 'e' });
  expect(job.wait_url).toMatch(new RegExp(`^${agent.url}/wait/${facts.sandbox_uid}/train.v-1/[\\w-]+$`));

  const sleeper = sh(`curl -sSN ${job.wait_url} | tee heard`, { cwd: agent.dir });
  await until(async () => (await sh('cat heard', { cwd: agent.dir })).stdout.startsWith('#'));
  go();
  const woken = /^(#.*\n)+MERV_RUNS_WAIT done train\.v-1 status=finished exit_code=3\n$/;
  expect((await sleeper).stdout).toMatch(woken);
  expect((await sh(`curl -sS ${job.wait_url}`)).stdout).toMatch(woken);
  expect([await agent.log(job.job_id), read('sub/runs')]).toEqual(['/workspace/sub\n', 'run\n']);
  const forged = await sh(`curl -sS -w '%{http_code} %{content_type}' ${job.wait_url}x`);
  expect(forged.stdout).toMatch(/^MERV_RUNS_WAIT no_such_run train\.v-1\n410 text\/plain/);

  await agent.ssh(facts, 'merv_run endless -- sleep 9000');
  const { job_id } = await launched('endless');
  const cancelled = await agent.awaitEnd(await agent.call('sandbox.job', { job_id, cancel: true }));
  expect(outcome(cancelled)).toEqual(['cancelled', 'finished', 143, 'cancel']);
});

test.concurrent('40 short launches are all recorded with their outcomes, while sandbox.run goes on', async () => {
  const { agent, facts, sandbox_uid, run } = await rented();
  const launching = agent.ssh(facts, `for i in $(seq 40); do merv_run n$i -- sh -c "exit $((i % 2))"; done`);
  expect(await run('true')).toMatchObject({ state: 'succeeded' });
  await launching;
  await agent.ssh(facts, "merv_run text -- echo 'é  😀'; merv_run lines -- echo 'a\nb'");
  const launches = await until(async () => {
    const { runs } = await agent.call('sandbox.runs', { sandbox_uid });
    const ended = runs.filter(({ kind, status }) => kind === 'merv_run' && status === 'finished');
    return ended.length === 42 && new Map(ended.map((job) => [job.label, job]));
  });
  for (let i = 1; i <= 40; i++) {
    expect(launches.get(`n${i}`)).toMatchObject({ exit_code: i % 2, command: `sh -c 'exit ${i % 2}'` });
  }
  expect([launches.get('text').command, launches.get('lines').command]).toEqual(["echo 'é  😀'", "echo 'a\nb'"]);
  expect(await agent.log(launches.get('text').job_id)).toBe('é  😀\n');
  await until(async () => !(await agent.ssh(facts, 'ls ~/.merv/*/open')).stdout.includes('_n'));
});

test.concurrent('a job that removes the runner and the keys ends truthfully, and the machine is repaired', async () => {
  const { agent, facts, sandbox_uid, start, run, go, launched } = await rented();
  const [neighbour, cancelled] = await Promise.all([
    start(`echo ready; ${GATE}; echo went; exit 4`),
    start('echo ready; sleep 600'),
  ]);
  await agent.ssh(facts, 'merv_run before -- true');
  await agent.awaitEnd(await launched('before'));
  const vandal = 'rm -rf ~/.merv; echo "# mine" >~/.ssh/authorized_keys; chmod 777 ~/.ssh; sleep 600';
  expect(outcome(await run(vandal, { timeout_seconds: 2 }))).toEqual(['timed_out', 'finished', 124, 'timeout']);
  const stopped = await agent.awaitEnd(await agent.call('sandbox.job', { job_id: cancelled.job_id, cancel: true }));
  expect(outcome(stopped)).toEqual(['cancelled', 'finished', 143, 'cancel']);
  go();
  expect(outcome(await agent.awaitEnd(neighbour))).toEqual(['failed', 'finished', 4, 'exit']);
  expect(await agent.log(neighbour.job_id)).toBe('ready\nwent\n');

  await until(
    async () => (await agent.ssh(facts, 'grep -q mine ~/.ssh/authorized_keys && merv_run after -- true')).code === 0,
  );
  await launched('after');
  expect((await agent.ssh(facts, 'merv_run before -- true')).code).toBe(2);
  expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject({ status: 'running', reachable: true });
});

test.concurrent.each([
  ['keys', 'rm -rf ~/.ssh; touch ~/.ssh', /authorized_keys/],
  ['runner', 'rm -rf ~/.merv; touch ~/.merv', /runner is missing/],
])(
  'a machine whose %s cannot be put back is not reachable, says why, and does not extend itself',
  async (_, damage, why) => {
    const { agent, facts, sandbox_uid } = await rented({ time_limit: 40, auto_extend: true });
    await agent.call('sandbox.run', { sandbox_uid, command: `sleep 0.5; ${damage}; sleep 600` });
    const get = () => agent.call('sandbox.get', { sandbox_uid });
    await until(async () =>
      expect(await get()).toMatchObject({ reachable: false, detail: expect.stringMatching(why) }),
    );
    await until(async () => (await get()).status !== 'running');
    expect(await get()).toMatchObject({ end_reason: 'expired', expires_at: facts.expires_at });
  },
);

test.concurrent('a changed host key is refused by name on both sides, and release still works', async () => {
  const { world, agent, facts, sandbox_uid, start, go } = await rented();
  const job = await start(`echo ready; ${GATE}; key=/etc/ssh/ssh_host_ed25519_key
    rm $key $key.pub; ssh-keygen -q -t ed25519 -N '' -f $key; ${KILL_SSHD}; sleep 9000`);
  go();
  const named = expect.stringMatching(/host key .* has changed/);
  const changed = { status: 'running', reachable: false, detail: named };
  await until(async () => expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject(changed));
  expect(await agent.refused('sandbox.pull_outputs', { sandbox_uid })).toMatchObject({ status: 503, message: named });
  expect((await agent.ssh(facts, 'true')).stderr).toContain('Host key verification failed');

  const asked = await agent.call('sandbox.release', { sandbox_uid });
  expect(asked.checklist).toMatchObject([{ workspace: null }]);
  await agent.call('sandbox.release', { sandbox_uid, confirm_retained: true });
  await agent.waitFor(sandbox_uid, 'terminated');
  expect(world.machineDir(sandbox_uid)).toBeUndefined();
  expect(outcome(await agent.awaitEnd(job))).toEqual(['failed', 'unknown', null, 'lease_ended']);
});
