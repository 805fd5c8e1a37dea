import { quoteWords } from '../../machine/shell';

/** Where a container's stand-in for sshd leaves the arguments that it was started with, one on each line. */
export const SSHD_ARGUMENTS = '/tmp/container/sshd-arguments';

/**
 * The `boot` of a machine that is a container, which runs `command` as its main process.
 *
 * The machine behind it starts an sshd of its own once this script ends. So the container finds a stand-in, and the
 * script ends only when that has been started: a container that starts no sshd never takes a login.
 */
export function bootContainer(command: string[], env: Record<string, string>) {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const script = `mkdir /tmp/container
cat >/tmp/container/sshd <<'END'
#!/bin/sh
printf '%s\\n' "$@" >${SSHD_ARGUMENTS}
exec sleep infinity
END
chmod +x /tmp/container/sshd
setsid -f env -i "PATH=/tmp/container:$PATH" ${quoteWords([...variables, ...command])} >/tmp/container/log 2>&1
until [ -e ${SSHD_ARGUMENTS} ]; do sleep 0.05; done`;
  return { user: 'root', script };
}
