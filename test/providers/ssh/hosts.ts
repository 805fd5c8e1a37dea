import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Endpoint } from '../../../contract/machine';
import { Connection, runCommand } from '../../../machine/ssh/connection';
import { normalizePublicKey } from '../../../machine/ssh/public-key';
import { bootHost, hostState } from '../../../providers/local/host';

export function keyPair(root: string, ...options: string[]) {
  const path = join(mkdtempSync(join(root, 'key-')), 'id');
  execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', ...options, '-f', path], { env: process.env });
  return { privateKey: readFileSync(path, 'utf8'), publicKey: readFileSync(`${path}.pub`, 'utf8') };
}

/** A sudo that always works and keeps a record, a GPU, and files of the owner's. */
const OWNERS_THINGS = String.raw`
mkdir ~/bin ~/thesis && echo draft >~/thesis/one && chmod 400 ~/thesis/one
printf '#!/bin/sh\necho "$@" >>~/sudo.log\n' >~/bin/sudo
printf '#!/bin/sh\n[ "$1" = -L ] && echo "GPU 0: RTX" || echo "NVIDIA GeForce RTX 4090, 24564"\n' >~/bin/nvidia-smi
chmod +x ~/bin/*
echo 'PATH=$HOME/bin:$PATH; echo Welcome' >~/.bashrc
`;

const EVERYTHING = `find ~ /workspace /tmp /etc/ssh /etc/profile.d -printf '%p %m\\n' -type f -exec sha256sum {} + | sort`;

/** One of the owner's machines. It is among the world's, so it is removed with them. */
export async function ownMachine(world, owner, name: string, script = '') {
  const dir = join(world.dataDir, 'machines', name);
  const boot = { dir, host: '127.0.0.1', port: 0, user: 'owner', authorizedKeys: [owner.publicKey] };
  await bootHost({ ...boot, script: OWNERS_THINGS + script });
  const { host, port, user } = (await hostState(dir)) as Endpoint;
  const host_public_key = readFileSync(join(dir, 'disk/ssh/ssh_host_ecdsa_key.pub'), 'utf8');
  const login = { host, port, user, privateKey: owner.privateKey, hostKeys: [normalizePublicKey(host_public_key)] };

  async function asOwner(command: string) {
    const connection = await Connection.open(login);
    return String((await runCommand(connection, command).finally(() => connection.close())).stdout);
  }
  return {
    dir,
    login,
    setting: { name, host, port, user, host_public_key },
    asOwner,
    files: () => asOwner(EVERYTHING),
    sleepers: async () =>
      (await asOwner("cat /proc/[0-9]*/cmdline | tr '\\0' ' '")).match(/(?<=sleep )\d{4}(?= )/g)?.sort(),
  };
}
