import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { askProgram, runQuietly } from '../../programs/external';
import type { Launch, ServiceManager } from './manager';

const UNIT = 'merv-sandboxes.service';

/** A unit's strings take C's escapes, as JSON's do, and `%` starts a specifier. */
const quoteValue = (text: string): string => JSON.stringify(text).replaceAll('%', '%%');

/** In an argument, though not in the program's own path, `$` starts a variable too. */
const quoteArgument = (text: string): string => quoteValue(text).replaceAll('$', () => '$$');

export function renderUnit({ command: [program = '', ...args], environment }: Launch): string {
  const variables = Object.entries(environment).map(
    ([name, value]) => `Environment=${quoteValue(`${name}=${value}`)}\n`,
  );
  return `# Written by merv-sandboxes service install, which replaces it each time.
[Unit]
Description=merv-sandboxes, which ends rented machines
# Machines bill while it is down, so never give up starting it.
StartLimitIntervalSec=0

[Service]
ExecStart=${[quoteValue(program), ...args.map(quoteArgument)].join(' ')}
${variables.join('')}SyslogIdentifier=merv-sandboxes
Restart=always
RestartSec=5
# Local machines outlive the service, and a job on one that runs out of memory must not stop it.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
`;
}

const systemctl = (...args: string[]): Promise<void> =>
  runQuietly(`systemctl --user ${args[0]} failed`, ['systemctl', '--user', ...args]);

const systemctlAgrees = async (...args: string[]): Promise<boolean> =>
  (await askProgram('systemctl', '--user', ...args)) !== null;

/** Whether this user's services run from boot, and not only while the user is logged in. */
async function isLingering(): Promise<boolean> {
  const printed = await askProgram('loginctl', 'show-user', String(process.getuid?.()), '--property=Linger');
  return printed?.trim() === 'Linger=yes';
}

export function systemd(): ServiceManager {
  const file = join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'systemd/user', UNIT);
  return {
    file,
    async requireAvailable() {
      if (await systemctlAgrees('show-environment')) return;
      throw new Error(
        'systemd does not answer for this user, as in a container or under su. Log in directly, or run `merv-sandboxes dev` under another supervisor.',
      );
    },
    async install(launch) {
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, renderUnit(launch), { mode: 0o644 });
      await systemctl('daemon-reload');
      await systemctl('enable', UNIT);
      // Some systems leave this to an administrator. `describeStart` then says so.
      await askProgram('loginctl', '--no-ask-password', 'enable-linger');
      await systemctl('restart', UNIT);
    },
    async uninstall() {
      await systemctl('disable', '--now', UNIT);
      rmSync(file, { force: true });
      await systemctl('daemon-reload');
    },
    isRunning: () => systemctlAgrees('is-active', UNIT),
    async describeStart() {
      if (!(await systemctlAgrees('is-enabled', UNIT)))
        return 'not after a reboot, because its unit was disabled. Install it again';
      if (await isLingering()) return 'at boot, and again after a crash';
      return 'only while you are logged in. To keep it up from boot on, run: sudo loginctl enable-linger "$USER"';
    },
    describeLogs: () => `journalctl --user-unit ${UNIT}`,
  };
}
