import { dirname } from 'node:path';
import { errorMessage } from '../../contract/errors';
import type { Settings } from '../../contract/settings';
import { definitions } from '../../providers/registry';
import { type Connection, connectionFile, writeConnection } from '../client/connection';
import { findDataDir } from '../data-dir';
import { quoteIfNeeded } from '../flags';
import { describeLiveMachines, listLiveMachines } from '../service/billing';
import { keepAwakeWhilePaying } from '../service/keep-awake';
import { stopRequested } from '../service/signals';
import { startStack } from '../service/stack';
import { readSettings } from '../settings';

const cloudsWithBackstop = definitions.filter(({ backstop }) => backstop).map(({ name }) => name);
const NO_BACKSTOP =
  `On every cloud but ${new Intl.ListFormat('en-GB').format(cloudsWithBackstop)}, nothing ends a machine while this ` +
  'service is off: it bills until you start again.';

export async function runDev({ isInstalled = false } = {}): Promise<void> {
  const stop = stopRequested();
  const settings = readSettings(process.env, { localProvider: true });
  const stack = await startStack(settings);
  const allowSleep = keepAwakeWhilePaying(stack.backend);
  try {
    writeConnection(settings.dataDir, stack.connection);
    console.log(describeService(stack.connection, connectionFile(settings.dataDir)));
    if (!isInstalled)
      console.log('Ctrl-C stops the service and ends no lease. `merv-sandboxes service install` keeps it running.');
    await warnAboutLocalMachines(settings);
    await Promise.race([stop, stack.failed]);
  } finally {
    allowSleep();
    const live = await listLiveMachines(stack.backend.store).then(
      describeLiveMachines,
      () => 'The store did not say which machines are live.',
    );
    console.log(`\nStopping. ${live}`);
    await stack.stop();
  }
}

async function warnAboutLocalMachines({ localProvider, localNetwork, dataDir }: Settings): Promise<void> {
  if (!localProvider) return;
  const sharesHostNetwork = localNetwork === 'host';
  if (sharesHostNetwork)
    console.log("\nLocal machines share this computer's network, so their jobs can reach Temporal.");
  for (const { connect, settings } of definitions.filter(({ runsOnServiceHost }) => runsOnServiceHost)) {
    const provider = connect({
      credentials: {},
      settings: settings.parse({}),
      paceScale: 1,
      dataDir,
      sharesHostNetwork,
    });
    await provider.verify().catch((error) => console.log(`\n${errorMessage(error)}`));
  }
}

/** The key is named, not printed, since this output is often kept as a log. */
export function describeService({ url, temporal_ui }: Connection, file: string): string {
  const mcpCommand = [process.execPath, require.resolve('../main'), 'mcp'];
  const isUsualFolder = dirname(file) === findDataDir({});
  const env = isUsualFolder ? undefined : { MERV_DATA_DIR: dirname(file) };
  const envFlag = env ? ['--env', `MERV_DATA_DIR=${env.MERV_DATA_DIR}`] : [];
  const addArguments = [...envFlag, '--', ...mcpCommand].map(quoteIfNeeded).join(' ');
  const [command, ...args] = mcpCommand;
  const cursorConfig = { mcpServers: { merv: { command, args, env } } };
  return `merv-sandboxes is ready.

  Gateway      ${url}   (MCP at /mcp)
  Console      ${url}/console   (sign in with admin_key)
  Temporal UI  ${temporal_ui}
  Keys         ${file}

Connect an agent:
  Claude Code  claude mcp add merv ${addArguments}
  Codex        codex mcp add merv ${addArguments}
  Cursor       in mcp.json: ${JSON.stringify(cursorConfig)}

${NO_BACKSTOP}`;
}
