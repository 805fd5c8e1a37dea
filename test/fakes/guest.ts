import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { quote } from '../../machine/shell';

// What a cloud's image has, and the namespaces that stand in for its machine lack.

/** Gives a first-boot script that puts a program ahead of the host's, for that script and for every later login. */
export const withProgram = (name: string, text: string) => `mkdir -p ~/image
printf '#!/bin/sh\\n%s\\n' ${quote(text)} >~/image/${name}
chmod +x ~/image/${name}
PATH=~/image:$PATH
echo 'PATH=~/image:$PATH' >>~/.bashrc
`;

/** An `nvidia-smi` that lists that many GPUs. */
export const withGpus = (count: number) => withProgram('nvidia-smi', `seq -f 'GPU %g: NVIDIA H100' 0 ${count - 1}`);

/** Keeps the time of the backstop's timer, and ends nothing. `npm run test:vm` has the real systemd. */
const SYSTEMCTL = `case $1 in
daemon-reload | enable) ;;
restart) sed -n 's/^OnCalendar=//p' /etc/systemd/system/merv-backstop.timer >/var/lib/due.new && mv /var/lib/due.new /var/lib/due ;;
show) cat /var/lib/due ;;
*) exit 1 ;;
esac`;

/** Adds a stand-in for systemd to what `bootHost` is given. */
export const withSystemd = (boot) => ({
  ...boot,
  folders: { units: '/etc/systemd/system' },
  script: withProgram('systemctl', SYSTEMCTL) + (boot.script ?? ''),
});

/** A file of the machine's /var/lib, or undefined. */
export function readGuestFile({ dir }, name: string) {
  const path = join(dir, 'disk/lib', name);
  return existsSync(path) ? readFileSync(path, 'utf8').trim() : undefined;
}

/** When the machine's timer would power it off. NaN if it has none. */
export const timerDueAt = (machine) => Date.parse(readGuestFile(machine, 'due'));
