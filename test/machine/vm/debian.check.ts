import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Connection, HostKeyChanged } from '../../../machine/ssh/connection';
import { Keys } from '../../../machine/ssh/keys';
import { until } from '../../support/until';
import { startWorld } from '../../support/world';
import { ensureImage, QemuCloud } from './guest';

/** One guest's life, in order. Emulation makes a boot take minutes. */
const SLOW_MS = 600_000;
jest.setTimeout(SLOW_MS + 60_000);

const folder = mkdtempSync(join(tmpdir(), 'merv-vm-'));
let cloud: QemuCloud;
let world;
let agent;
let box;
let job;

const facts = () => agent.call('sandbox.get', { sandbox_uid: box.sandbox_uid });
const jobNow = ({ job_id }) => agent.call('sandbox.job', { job_id });
async function ssh(command: string) {
  const { code, stdout, stderr } = await agent.ssh(await facts(), command);
  if (code !== 0) throw new Error(`${command}: exit ${code}: ${stdout}${stderr}`);
  return stdout.trim();
}

beforeAll(async () => {
  ensureImage();
  cloud = await new QemuCloud(folder).start();
  world = await startWorld({ clouds: [cloud], timings: { pollMs: 5000 } });
  agent = await world.agent({ cloud });
}, 3 * SLOW_MS);

afterAll(async () => {
  await world?.stop();
  await cloud?.stop();
  rmSync(folder, { recursive: true });
});

test('it boots from our user data, and is set up as a user with sudo', async () => {
  box = await agent.request({ instance_type: cloud.offer.instance_type, region: cloud.offer.region });
  await until(async () => (await facts()).status !== 'provisioning', SLOW_MS).catch(() => {
    throw new Error(`It did not come up.\n${cloud.console().slice(-3000)}\n${world.logs().slice(-2000)}`);
  });
  box = await facts();
  expect(box).toMatchObject({ status: 'running', workdir: '/workspace' });
  const first = await agent.run(box.sandbox_uid, 'id -un; sudo -n id -un; pwd; command -v merv_run >/dev/null');
  expect(first.state).toBe('succeeded');
  expect(await agent.log(first.job_id)).toBe('ubuntu\nroot\n/workspace\n');
});

async function expectOneTimeKeyGone() {
  const [, oneTime] = /host_public_key='([^']+)'/.exec(cloud.userData);
  expect(box.ssh.host_public_key).not.toBe(oneTime);
  const privateKey = new Keys('anyone').service('anyone').privateKey();
  await expect(Connection.open({ ...box.ssh, privateKey, hostKeys: [oneTime] })).rejects.toThrow(HostKeyChanged);
}

test('the one-time host key is replaced', expectOneTimeKeyGone);

test('lingering is on, and automatic upgrades are off', async () => {
  expect(await ssh('loginctl show-user ubuntu --property=Linger')).toBe('Linger=yes');
  const timers = 'apt-daily.timer apt-daily-upgrade.timer';
  expect(await ssh(`systemctl is-enabled ${timers}; systemctl is-active ${timers}; true`)).toBe(
    'disabled\ndisabled\ninactive\ninactive',
  );
  expect(await ssh('apt-config dump APT::Periodic::Unattended-Upgrade')).toContain('"0"');
});

/** Gives the time, in seconds, that both systemd and the facts have. */
async function expectTimerAnHourPastExpiry() {
  const { expires_at, backstop_at } = await facts();
  const at = Math.ceil(Date.parse(expires_at) / 1000) + 3600;
  const due = 'systemctl show merv-backstop.timer --value --property=NextElapseUSecRealtime';
  expect([Date.parse(backstop_at) / 1000, Number(await ssh(`date +%s -d "$(${due})"`))]).toEqual([at, at]);
  return at;
}

test('the backstop is a timer, which moves with an extension, also on a full disk', async () => {
  const { sandbox_uid } = box;
  const first = await expectTimerAnHourPastExpiry();
  await agent.call('sandbox.extend', { sandbox_uid, seconds: 60 });
  expect(await until(expectTimerAnHourPastExpiry, 120_000)).toBe(first + 60);
  await ssh('sudo fallocate -l 3G /full; sudo sh -c "cat /dev/zero >/fuller"; true');
  await agent.call('sandbox.extend', { sandbox_uid, seconds: 60 });
  expect(await until(expectTimerAnHourPastExpiry, 120_000)).toBe(first + 120);
  await ssh('sudo rm /full /fuller');
});

test('a tunnel with no command counts as a session, and the service itself does not', async () => {
  // Read by a job, since a login would be a session itself. The tunnel is what moves the folder's time.
  const lastSeen = async () => {
    const { job_id } = await agent.run(
      box.sandbox_uid,
      '~/.merv/*/lib/*/idle >/dev/null; stat -c %y ~/.merv/*/sessions',
    );
    return agent.log(job_id);
  };
  const isQuiet = async () => new Set([await lastSeen(), await lastSeen()]).size === 1;
  await until(isQuiet, 120_000);
  const line = agent.fill(box.ssh.command, box.ssh).replace('ssh ', 'exec ssh -N ');
  const tunnel = spawn('sh', ['-c', line], { env: process.env, stdio: 'ignore' });
  try {
    await until(async () => !(await isQuiet()), 120_000);
    expect(await isQuiet()).toBe(false);
  } finally {
    if (tunnel.kill()) await once(tunnel, 'exit');
  }
  await until(isQuiet, 120_000);
});

test('jobs survive a logout and a restart of sshd', async () => {
  const { sandbox_uid } = box;
  expect(await ssh('grep ^KillUserProcesses /etc/systemd/logind.conf')).toBe('KillUserProcesses=yes');
  const wait = 'until [ -e go ]; do sleep 2; done; echo survived';
  job = await agent.call('sandbox.run', { sandbox_uid, command: wait });
  await ssh(`merv_run detached -- sh -c '${wait} >detached'`);

  // With the service down and every connection ended, the user has no login left.
  await world.kill('worker', 'gateway');
  const restart = 'systemctl stop ssh; pkill -x sshd; sleep 20; systemctl start ssh; touch /run/restarted';
  await agent.ssh(box, `sudo systemd-run sh -c '${restart}'`);
  await sleep(20_000);
  await world.start('worker', 'gateway');
  await until(() => ssh('test -e /run/restarted && touch go'), SLOW_MS);
  await until(async () => (await jobNow(job)).status !== 'running', SLOW_MS);
  expect(await jobNow(job)).toMatchObject({ state: 'succeeded' });
  expect(await agent.log(job.job_id)).toBe('survived\n');
  await until(async () => expect(await ssh('cat detached')).toBe('survived'));
});

test('a cancel reaches what a job runs through sudo', async () => {
  const command = `sudo sh -c 'trap "" TERM; echo ready; exec sleep 4321'`;
  const { job_id } = await agent.call('sandbox.run', { sandbox_uid: box.sandbox_uid, command });
  await until(async () => (await agent.log(job_id)) === 'ready\n', 120_000);
  await agent.call('sandbox.job', { job_id, cancel: true });
  await until(async () => (await jobNow({ job_id })).status !== 'running', 120_000);
  expect(await jobNow({ job_id })).toMatchObject({ reason: 'cancel' });
  expect(await ssh('pgrep -cfx "sleep 4321"; true')).toBe('0');
});

// An emulated guest thrashes for minutes before all its memory is gone. So one job runs into the limit of a cgroup, as
// tail keeps a line that never ends, and the other holds the most memory when the machine's OOM killer is called.
const EXCEED_LIMIT = `sudo sh -c 'mkdir -p /sys/fs/cgroup/small; cd /sys/fs/cgroup/small
  echo 100M >memory.max; echo $$ >cgroup.procs; exec tail /dev/zero'`;
const BE_LARGEST = `set -o pipefail; dd if=/dev/zero bs=200M count=1 | {
  head -c 1 >/dev/null; kills=$(grep oom_kill /proc/vmstat); echo f | sudo tee /proc/sysrq-trigger
  while [ "$kills" = "$(grep oom_kill /proc/vmstat)" ]; do sleep 1; done; }`;

/** The job, once it has printed "ready". */
async function started(command: string) {
  const { job_id } = await agent.call('sandbox.run', { sandbox_uid: box.sandbox_uid, command });
  await until(async () => (await agent.log(job_id)) === 'ready\n', 120_000);
  return { job_id, status: 'running' };
}

/** Runs a job that the kernel kills, beside one that sends itself SIGKILL straight afterwards. */
async function runVictimAndNeighbour(command: string) {
  const neighbour = await started('rm -f killed; echo ready; until [ -e killed ]; do sleep 1; done; kill -KILL $$');
  const victim = await agent.run(box.sandbox_uid, `${command}; code=$?; touch killed; exit $code`);
  return [victim, await agent.awaitEnd(neighbour)];
}

test("the kernel's own victim is out of memory, and its neighbour is not", async () => {
  const [victim, neighbour] = await runVictimAndNeighbour(EXCEED_LIMIT);
  expect(victim).toMatchObject({ state: 'failed', exit_code: 137, cause: 'out_of_memory' });
  expect(victim.usage.peak_memory).toBeGreaterThan(80);
  expect(victim.hint).toContain('more memory');
  expect(neighbour).toMatchObject({ state: 'failed', exit_code: 137, cause: null });
  expect(await agent.run(box.sandbox_uid, `${BE_LARGEST} || exit 1`)).toMatchObject({ cause: 'out_of_memory' });
  expect(await agent.run(box.sandbox_uid, 'kill -KILL $$')).toMatchObject({ exit_code: 137, cause: null });
  const { samples } = await agent.call('sandbox.usage', { sandbox_uid: box.sandbox_uid, points: 1 });
  expect(samples).toMatchObject([{ cpu_percent: expect.any(Number), memory_used: expect.any(Number), gpus: [{}] }]);
});

test("where the kernel's log cannot be read, its count proves it only of a job that ran alone", async () => {
  await ssh('sudo chmod -x /usr/bin/dmesg');
  expect(await runVictimAndNeighbour(BE_LARGEST)).toMatchObject(Array(2).fill({ exit_code: 137, cause: null }));
  expect(await agent.run(box.sandbox_uid, BE_LARGEST)).toMatchObject({ exit_code: 137, cause: 'out_of_memory' });
  await ssh('sudo chmod +x /usr/bin/dmesg');
});

test('a disk that even root has filled keeps the last words of a job, and lets another free it', async () => {
  const run = (command: string) => agent.run(box.sandbox_uid, command);
  const fill = `sudo sh -c 'for size in 256M 16M 1M 64K 4K; do
    while fallocate -l $size /workspace/full/$size.$((n += 1)); do :; done; done' 2>/dev/null`;
  const failed = await run(`mkdir full; ${fill}; seq 100000 >&2; head -c 9M /dev/zero >full/last`);
  expect(failed).toMatchObject({ state: 'failed', cause: 'disk_full', detail: null });
  expect(await agent.log(failed.job_id, 'stderr')).toMatch(/^1\n2\n[\d\n]*\n100000\n.*No space left on device\n$/);
  await ssh(fill);
  const freed = await run('df --output=avail . | tail -n 1; sudo rm -r full');
  expect([freed.state, Number(await agent.log(freed.job_id))]).toEqual(['succeeded', 0]);
  expect(await ssh(`readlink ~/.merv/*/jobs/_${freed.job_id}`)).toMatch(/^\/dev\/shm\//);
});

test('a disk with no inode left lets a job free some', async () => {
  await ssh('mkdir many; cd many; seq $(($(df --output=iavail . | tail -n 1) + 100)) | xargs touch 2>/dev/null; true');
  const freed = await agent.run(box.sandbox_uid, 'df --output=iavail . | tail -n 1; rm -r many');
  expect([freed.state, Number(await agent.log(freed.job_id))]).toEqual(['succeeded', 0]);
});

test.each([
  ['a reboot', 'sudo systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot'],
  ['a crash', `sudo systemd-run sh -c 'sleep 3; echo b >/proc/sysrq-trigger'`],
])('%s makes a job lost, and the machine serves again with the same host key', async (_, reboot) => {
  const { sandbox_uid } = box;
  const bootId = () => ssh('cat /proc/sys/kernel/random/boot_id');
  const before = await bootId();
  job = await agent.call('sandbox.run', { sandbox_uid, command: 'trap "exit 0" TERM; echo ready; sleep 9999 & wait' });
  await until(async () => (await agent.log(job.job_id)) === 'ready\n', 120_000);
  await ssh(reboot);
  await until(async () => (await bootId()) !== before, SLOW_MS);
  await until(async () => (await jobNow(job)).status !== 'running', SLOW_MS);
  expect(await jobNow(job)).toMatchObject({ state: 'failed', status: 'lost', reason: 'lost', exit_code: null });
  await ssh('cloud-init status --wait');
  await expectOneTimeKeyGone();
  expect(await agent.run(sandbox_uid, 'true')).toMatchObject({ state: 'succeeded' });
});

test('the backstop outlasts reboots, and powers the machine off at its time with the service off', async () => {
  const at = await expectTimerAnHourPastExpiry();
  const first = Math.ceil(Date.parse(box.backstop_at) / 1000);
  const loggedIn = await facts();
  await world.kill('worker', 'gateway');
  // The time that it was moved from passes, and nothing happens. One login does it all, since its certificate then expires.
  const stillUp = `sudo date -s @${first - 3} && sleep 15 && sudo date -s @${at - 15}`;
  expect(await agent.ssh(loggedIn, stillUp)).toMatchObject({ code: 0 });
  await until(() => cloud.qemu.exitCode === 0, SLOW_MS);
  expect(cloud.console()).toContain('reboot: Power down');
  await world.start('worker', 'gateway');
  expect(await agent.waitFor(box.sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'machine_lost' });
});
