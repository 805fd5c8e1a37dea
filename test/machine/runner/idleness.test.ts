import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { quote } from '../../../machine/shell';
import { Connection, runCommand } from '../../../machine/ssh/connection';
import { keys, type Rented, until, useMachines } from '../machines';

const { rent } = useMachines();

/** Works in bursts of short-lived children, which is the hardest use of a CPU to see. */
const BURSTS = `sh -c 'until [ -e /workspace/enough ]; do head -c 24000000 /dev/zero | cksum; sleep 0.3; done'`;
const DETACHED = '</dev/null >/dev/null 2>&1 &';

/** An nvidia-smi that prints the workspace's file `gpus` or `apps`, or hangs if there is a file `hang`. */
const FAKE_GPU = `mkdir ~/bin; echo 'PATH=~/bin:$PATH' >~/.bashrc
cat >~/bin/nvidia-smi <<'END'
#!/bin/sh
if [ -e /workspace/hang ]; then echo >>/workspace/hang; trap '' TERM; exec sleep 600; fi
case $1 in
--query-gpu=uuid,utilization.gpu) cat /workspace/gpus ;;
--query-compute-apps=gpu_uuid,pid) cat /workspace/apps ;;
esac
END
chmod +x ~/bin/nvidia-smi`;

async function expectToGoIdle(box: Rented) {
  await until(async () => {
    await sleep(500);
    return (await box.runner.idleness()).seconds >= 3;
  });
}

/** Looks several times, since the end of the login that began the work counts as work at the first look. */
async function expectToStayBusy(box: Rented) {
  await box.runner.idleness();
  for (let look = 0; look < 2; look++) {
    await sleep(3000);
    const { jobs, seconds } = await box.runner.idleness();
    expect(jobs).toBe(0);
    expect(seconds).toBeLessThan(2);
  }
}

/** Runs a command in the same account, but not through a caller's login, as a borrowed machine's owner would. */
async function runAsOwner(box: Rented, command: string) {
  const login = { ...box.access, privateKey: keys.service(box.uid).privateKey(), hostKeys: [box.access.hostKey] };
  const connection = await Connection.open(login);
  const { stdout } = await runCommand(connection, command).finally(() => connection.close());
  return String(stdout).trim();
}

test.concurrent.each([
  ['nohup', `nohup ${BURSTS}`],
  ['a new session with no environment', `env -i PATH=/usr/bin:/bin setsid ${BURSTS}`],
  [
    'a parent that resets its limits too, as sudo does',
    `bash -c ${quote(`(ulimit -S -x unlimited; env -i ${BURSTS}); :`)}`,
  ],
  ['a login from before the runner tagged them', `ulimit -S -x unlimited; nohup ${BURSTS}`],
])('what a login left behind is work while it uses a CPU: %s', async (_, command) => {
  const box = await rent();
  await box.ssh(`${command} ${DETACHED}`);
  await expectToStayBusy(box);
  writeFileSync(box.file('enough'), '');
  await expectToGoIdle(box);
});

test.concurrent("a sleeping leftover is not work, nor is the owner's own process on a borrowed machine", async () => {
  const box = await rent();
  await box.ssh(`touch ${box.access.home}/borrowed; nohup sleep 600 ${DETACHED}`);
  await runAsOwner(box, `nohup ${BURSTS} ${DETACHED}`);
  await expectToGoIdle(box);
  writeFileSync(box.file('enough'), '');
});

test.concurrent('a leftover is work while its GPU is busy, and not while it only holds memory there', async () => {
  const box = await rent({ before: FAKE_GPU });
  const pid = (await box.ssh(`nohup sleep 600 ${DETACHED} echo $!`)).stdout.trim();
  writeFileSync(box.file('apps'), `GPU-b, ${pid}\n`);
  writeFileSync(box.file('gpus'), 'GPU-a, 0\nGPU-b, 87\n');
  await expectToStayBusy(box);
  writeFileSync(box.file('gpus'), 'GPU-a, 4\nGPU-b, 0\nGPU-c, [N/A]\n');
  await expectToGoIdle(box);
});

test.concurrent("on a borrowed machine a busy GPU counts only if the process on it is a caller's", async () => {
  const box = await rent({ before: FAKE_GPU });
  const callers = await box.ssh(`touch ${box.access.home}/borrowed; nohup sleep 600 ${DETACHED} echo $!`);
  const owners = await runAsOwner(box, `nohup sleep 600 ${DETACHED} echo $!`);
  writeFileSync(box.file('apps'), `GPU-a, ${owners}\nGPU-b, ${callers.stdout}`);
  writeFileSync(box.file('gpus'), 'GPU-a, 0\nGPU-b, 100\n');
  await expectToStayBusy(box);
  writeFileSync(box.file('gpus'), 'GPU-a, 100\nGPU-b, 0\n');
  await expectToGoIdle(box);
});

test.concurrent('a GPU command that hangs keeps no look from its answer, and is not started again meanwhile', async () => {
  const box = await rent({ before: FAKE_GPU });
  await box.ssh('touch hang');
  for (let look = 0; look < 3; look++) expect(await box.runner.idleness()).toMatchObject({ jobs: 0 });
  expect(readFileSync(box.file('hang'), 'utf8')).toBe('\n');
  await expectToGoIdle(box);
});
