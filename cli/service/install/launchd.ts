import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { quote } from '../../../machine/shell';
import { askProgram, runQuietly } from '../../programs/external';
import type { Launch, ServiceManager } from './manager';

const LABEL = 'merv-sandboxes';
/** How long launchd waits after SIGTERM. A worker takes up to 15 s to finish its activities. */
const EXIT_SECONDS = 60;
const POLL_MS = 200;

const escapeXml = (text: string): string => text.replace(/[&<>\r]/g, (char) => `&#${char.charCodeAt(0)};`);
const toElement = (text: string): string => `<string>${escapeXml(text)}</string>`;

/** `AbandonProcessGroup` lets local machines outlive the service, and `Interactive` keeps it from being throttled. */
export function renderPlist({ command, environment, logFile }: Launch): string {
  const variables = Object.entries(environment).map(([name, value]) => `<key>${name}</key>${toElement(value)}`);
  return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key>${toElement(LABEL)}
  <key>ProgramArguments</key><array>${command.map(toElement).join('')}</array>
  <key>EnvironmentVariables</key><dict>${variables.join('')}</dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><true/>
  <key>AbandonProcessGroup</key><true/>
  <key>ProcessType</key><string>Interactive</string>
  <key>ExitTimeOut</key><integer>${EXIT_SECONDS}</integer>
  <key>StandardOutPath</key>${toElement(logFile)}
  <key>StandardErrorPath</key>${toElement(logFile)}
</dict>
</plist>
`;
}

export function launchd(): ServiceManager {
  const file = join(homedir(), 'Library/LaunchAgents', `${LABEL}.plist`);
  const domain = `gui/${process.getuid?.()}`;
  const agent = `${domain}/${LABEL}`;
  const isKnown = async (target: string): Promise<boolean> => (await askProgram('launchctl', 'print', target)) !== null;

  /** `bootout` can return, or fail, while the agent is still stopping, and until it has stopped it cannot be loaded again. */
  async function unload(): Promise<void> {
    await askProgram('launchctl', 'bootout', agent);
    const deadline = Date.now() + 2 * EXIT_SECONDS * 1000;
    while (await isKnown(agent)) {
      if (Date.now() > deadline) throw new Error(`launchd did not stop the service. See: launchctl print ${agent}`);
      await sleep(POLL_MS);
    }
  }

  return {
    file,
    async requireAvailable() {
      if (!(await isKnown(domain)))
        throw new Error("launchd runs a user's agents only after a login at the screen. Log in there first.");
    },
    async install(launch) {
      await unload();
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, renderPlist(launch), { mode: 0o644 });
      await runQuietly('launchctl enable failed', ['launchctl', 'enable', agent]);
      await runQuietly('launchctl bootstrap failed', ['launchctl', 'bootstrap', domain, file]);
    },
    async uninstall() {
      await unload();
      rmSync(file, { force: true });
    },
    isRunning: async () => /^\s*state = running$/m.test((await askProgram('launchctl', 'print', agent)) ?? ''),
    describeStart: async () => 'when you log in, and again after a crash',
    describeLogs: (logFile) => `tail ${quote(logFile)}`,
  };
}
