import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { newId } from '../../contract/ids';
import { bootScript } from '../../machine/runner/bootstrap';
import { quoteWords } from '../../machine/shell';
import { Keys } from '../../machine/ssh/keys';
import { machinePrograms, program, run } from '../../providers/local/programs';
import { SSHD_ARGUMENTS } from '../fakes/container';
import { restFakes } from '../fakes/rest-clouds';
import { startRig } from './harness';

const CONTAINER_CLOUDS = ['runpod', 'vast'];
const SSH_OPTIONS = ['StrictHostKeyChecking=no', 'UserKnownHostsFile=/dev/null', 'IdentitiesOnly=yes', 'BatchMode=yes'];

function sshArguments({ host, port, user }, keyFile: string, command: string, moreOptions = []) {
  const options = [...moreOptions, ...SSH_OPTIONS].map((option) => `-o${option}`);
  return ['-qF', '/dev/null', ...options, '-i', keyFile, '-p', `${port}`, `${user}@${host}`, command];
}

function runOverSsh(endpoint, keyFile: string, command: string, moreOptions = []) {
  return execFileSync(program('ssh'), sshArguments(endpoint, keyFile, command, moreOptions), { encoding: 'utf8' });
}

describe.each(Object.keys(restFakes))('%s', (name) => {
  let cloud, definition, order, reach, rent, tearDown, dir;
  beforeEach(async () => {
    ({ cloud, definition, order, reach, rent, tearDown } = await startRig(restFakes[name]()));
    dir = mkdtempSync(join(tmpdir(), 'merv-key-'));
  });
  afterEach(async () => {
    await cloud.stop();
    rmSync(dir, { recursive: true });
  });

  test('a real machine boots from what the cloud was sent, and lets our key in', async () => {
    cloud.realMachines = true;
    const sent = await order();
    const key = join(dir, 'key');
    await run(program('ssh-keygen'), ['-q', '-t', 'ed25519', '-N', '', '-C', sent.ref.name, '-f', key]);
    sent.ref.publicKey = readFileSync(`${key}.pub`, 'utf8').trim();
    // A container gets no key from its cloud, so the script lets ours in as the real one does.
    const admitKey = `echo '${sent.ref.publicKey}' >>"$(getent passwd root | cut -d: -f6)/.ssh/authorized_keys"`;
    const extra = CONTAINER_CLOUDS.includes(name) ? admitKey : '';
    sent.bootScript = (user) => `#!/bin/sh\ncat >/workspace/booted <<'END'\n${user}: "$it's" #1\nEND\n${extra}\n`;
    const ref = await rent(sent);

    const { ssh } = await reach(ref, 'up');
    const output = runOverSsh(ssh, key, 'cat /workspace/booted || echo no script');
    expect(output).toBe(definition.runsBootScript ? `${ssh.user}: "$it's" #1\n` : 'no script\n');
    await tearDown(ref);
    expect(cloud.holdings()).toEqual([]);
  });
});

test.each(CONTAINER_CLOUDS)(
  "%s: the container's sshd shows our host key, and a login gets the image's variables",
  async (name) => {
    const { cloud, order, reach, rent } = await startRig(restFakes[name]());
    const dir = mkdtempSync(join(tmpdir(), 'merv-key-'));
    try {
      cloud.realMachines = true;
      const [keys, uid, key] = [new Keys('a master key'), newId('sbx'), join(dir, 'key')];
      writeFileSync(key, keys.service(uid).privateKey(), { mode: 0o600 });
      const ref = await rent({ ...(await order()), bootScript: (user) => bootScript(keys, uid, user, null) });
      const { ssh } = await reach(ref, 'up');

      // The real sshd serves one login on standard input, with the arguments that the container gave its stand-in.
      const { sshd } = await machinePrograms();
      const ownSettings = `$(grep '^Sshd' /etc/sshd_config | sed 's/^/-o/; s/ /=/')`;
      const serve = `mapfile -t args <${SSHD_ARGUMENTS}; exec ${sshd} -i "\${args[@]}" ${ownSettings} 2>/tmp/log`;
      const proxy = quoteWords([program('ssh'), ...sshArguments(ssh, key, serve)]);
      const knownHosts = join(dir, 'known_hosts');
      writeFileSync(knownHosts, `container ${keys.bootHost(uid).publicKey}\n`);
      const options = [`ProxyCommand=${proxy}`, 'StrictHostKeyChecking=yes', `UserKnownHostsFile=${knownHosts}`];
      const variables = runOverSsh({ ...ssh, host: 'container', port: 22 }, key, 'env', options);

      expect(variables).toMatch(/^CUDA_VERSION=12\.8\.1$/m);
      expect(variables).toMatch(/^PATH=\/tmp\/container:/m);
      expect(variables).not.toMatch(/API_KEY|MERV_/);
    } finally {
      await cloud.stop();
      rmSync(dir, { recursive: true });
    }
  },
);
