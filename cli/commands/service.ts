import { existsSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage } from '../../contract/errors';
import type { Snapshot } from '../../contract/lease';
import { fetchWithoutProxy } from '../../contract/proxy';
import type { Settings } from '../../contract/settings';
import { Store } from '../../store';
import { connectionFile, readConnection } from '../client/connection';
import type { JsonFlag } from '../flags';
import { note, printJson, showProgress, stopProgress } from '../output/terminal';
import { ensurePrograms } from '../programs';
import { describeLiveMachines, listLiveMachines } from '../service/billing';
import {
  describeInstallation,
  type Installation,
  installationFile,
  readInstallation,
  writeInstallation,
} from '../service/install/installation';
import { launchd } from '../service/install/launchd';
import type { ServiceManager } from '../service/install/manager';
import { systemd } from '../service/install/systemd';
import { isDevRunning } from '../service/stack';
import { readSettings } from '../settings';
import { describeService, runDev } from './dev';

const START_TIMEOUT_MS = 90_000;
const READY_TIMEOUT_MS = 15_000;
const POLL_MS = 250;

function findManager(): ServiceManager {
  if (process.platform === 'linux') return systemd();
  if (process.platform === 'darwin') return launchd();
  throw new Error('This needs systemd or launchd. Run `merv-sandboxes dev` under a supervisor of your own.');
}

const toSettings = ({ variables }: Installation): Settings => readSettings(variables, { localProvider: true });
const logFile = ({ dataDir }: Settings): string => join(dataDir, 'service.log');

export async function installService(): Promise<void> {
  const manager = findManager();
  await manager.requireAvailable();
  const earlier = readInstallation();
  const installation = describeInstallation(earlier);
  if (earlier) requireSameDataDir(earlier, installation, existsSync(manager.file));
  const settings = toSettings(installation);
  const { dataDir } = settings;
  if (isDevRunning(dataDir) && !(await manager.isRunning()))
    throw new Error(`merv-sandboxes dev is using ${dataDir}. Stop it first, which ends no lease, and then install.`);
  await ensurePrograms();

  writeInstallation(installation);
  const { NODE_EXTRA_CA_CERTS } = installation.variables;
  const lastStart = findLastStart(dataDir);
  showProgress('Starting the service');
  await manager.install({
    command: [...installation.program, 'service', 'run', installationFile()],
    environment: NODE_EXTRA_CA_CERTS ? { NODE_EXTRA_CA_CERTS } : {},
    logFile: logFile(settings),
  });
  const logs = manager.describeLogs(logFile(settings));
  for (const deadline = Date.now() + START_TIMEOUT_MS; findLastStart(dataDir) === lastStart; await sleep(POLL_MS)) {
    if (Date.now() > deadline)
      throw new Error(
        `The service is installed, but has not started, so no lease ends. It keeps trying. To see why, run: ${logs}`,
      );
  }
  stopProgress();
  console.log(describeService(readConnection(connectionFile(dataDir)), connectionFile(dataDir)));
  console.log(`\nIt starts ${await manager.describeStart()}\nIts output: ${logs}`);
}

/** The earlier folder's machines would be left with nothing to end them, and the new one would get its master key. */
function requireSameDataDir(earlier: Installation, wanted: Installation, isInstalled: boolean): void {
  const [from, to] = [earlier.variables.MERV_DATA_DIR, wanted.variables.MERV_DATA_DIR];
  if (from === to) return;
  const step = isInstalled ? 'uninstall it first' : `first move ${installationFile()} to a safe place`;
  throw new Error(`The service was installed for ${from}. To use ${to} instead, ${step}.`);
}

/** Each start writes this file anew, once it is ready. */
const findLastStart = (dataDir: string): number | undefined =>
  statSync(connectionFile(dataDir), { throwIfNoEntry: false })?.mtimeMs;

/** What the system starts. */
export async function runService(file: string): Promise<void> {
  const installation = readInstallation(file);
  if (!installation) throw new Error(`There is no ${file}. Run \`merv-sandboxes service install\` again.`);
  Object.assign(process.env, installation.variables);
  await runDev({ isInstalled: true });
}

/** Empty if the service is ready. */
async function listProblems(manager: ServiceManager, { program }: Installation, dataDir: string): Promise<string[]> {
  const gone = program.filter((path) => !existsSync(path));
  const problems = gone.map((path) => `${path} is gone, so it cannot start again. Install it again.`);
  if (!(await manager.isRunning())) return ['It is not running. Installing it again starts it.', ...problems];
  try {
    const { url } = readConnection(connectionFile(dataDir));
    const response = await fetchWithoutProxy(`${url}/readyz`, { signal: AbortSignal.timeout(READY_TIMEOUT_MS) });
    const readiness = (await response.json()) as { problems: string[] };
    return [...readiness.problems, ...problems];
  } catch {
    return ['Its gateway does not answer. It may still be starting.', ...problems];
  }
}

/** Null while something serves the data folder. Opening the store could then migrate it under an older release. */
async function listUnattended(settings: Settings): Promise<Snapshot[] | null> {
  if (isDevRunning(settings.dataDir)) return null;
  const store = await Store.open(settings);
  return listLiveMachines(store).finally(() => store.close());
}

function reportUnreadStore(error: unknown): null {
  note(`Cannot tell which machines are live, so some may be billing: ${errorMessage(error)}`);
  return null;
}

export async function showServiceStatus({ json }: JsonFlag): Promise<void> {
  const manager = findManager();
  const installation = existsSync(manager.file) ? readInstallation() : undefined;
  if (!installation) {
    if (json) printJson({ installed: false, ok: false });
    else console.log('The service is not installed. `merv-sandboxes service install` does that.');
    process.exitCode = 1;
    return;
  }
  const settings = toSettings(installation);
  const problems = await listProblems(manager, installation, settings.dataDir);
  const status = {
    installed: true,
    ok: problems.length === 0,
    problems,
    starts: await manager.describeStart(),
    has_heartbeat: settings.heartbeatUrl !== undefined,
    data_dir: settings.dataDir,
    settings_file: installationFile(),
    logs: manager.describeLogs(logFile(settings)),
    unattended: await listUnattended(settings).catch(reportUnreadStore),
  };
  if (!status.ok) process.exitCode = 1;
  if (json) return printJson(status);
  console.log(`${status.ok ? 'The service is ready.' : `The service needs attention. ${problems.join(' ')}`}

  Starts     ${status.starts}
  Heartbeat  ${status.has_heartbeat ? 'sent after each good sweep' : 'none. Set MERV_HEARTBEAT_URL to be told when it is down'}
  Data       ${status.data_dir}
  Settings   ${status.settings_file}
  Output     ${status.logs}`);
  if (status.unattended) console.log(`\n${describeLiveMachines(status.unattended)}`);
}

export async function uninstallService(): Promise<void> {
  const manager = findManager();
  if (!existsSync(manager.file)) return console.log('The service is not installed.');
  const installation = readInstallation();
  showProgress('Stopping the service');
  await manager.uninstall();
  stopProgress();
  console.log('The service is stopped and uninstalled. Its data folder is kept.');
  if (!installation) return;

  // Nothing opens without the master key, and this may be its only copy.
  if (installation.variables.MERV_MASTER_KEY)
    console.log(`${installationFile()} is kept too, since it holds the master key.`);
  else rmSync(installationFile());
  const unattended = await listUnattended(toSettings(installation)).catch(reportUnreadStore);
  if (unattended) console.log(describeLiveMachines(unattended));
}
