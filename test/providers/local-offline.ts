/**
 * Run by local.test.ts in a network namespace that has only loopback, like a computer with no network, so nothing that
 * it sends can leave. It boots a machine there, and prints the addresses at which that reaches a port of its host.
 */
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { promisify } from 'node:util';
import { bootHost, hostState, removeHost } from '../../providers/local/host';

async function main({ wanted, sshOptions }) {
  const server = createServer((socket) => socket.destroy()).listen(0);
  await once(server, 'listening');
  await bootHost(wanted);
  try {
    const { port, user, host } = await hostState(wanted.dir);
    const tryEach = `for address in 127.0.0.1 127.0.0.2 localhost ::1 169.254.2.1 169.254.2.2 169.254.2.3; do
      if timeout 5 bash -c ": </dev/tcp/$address/${server.address().port}"; then echo $address; fi
    done 2>/dev/null; echo tried`;
    const { stdout } = await promisify(execFile)('ssh', [...sshOptions, '-p', port, `${user}@${host}`, tryEach]);
    process.stdout.write(stdout);
  } finally {
    server.close();
    await removeHost(wanted.dir);
  }
}

void main(JSON.parse(process.env.INPUT));
