import { temporalFromEnv } from '../../temporal/connect';
import { usePrograms } from '../programs';
import { openBackend } from '../service/backend';
import { stopRequested } from '../service/signals';
import { readSettings } from '../settings';

/** Runs a gateway alone, against any Temporal. */
export async function runGateway(): Promise<void> {
  const stop = stopRequested();
  usePrograms();
  const backend = await openBackend(readSettings(), temporalFromEnv());
  // Loaded only now, so that a wrong setting is reported without waiting for it.
  const { startGateway } = await import('../../api');
  const gateway = await startGateway(backend);
  backend.log.info({ url: gateway.url }, 'gateway listening');
  await stop;
  await gateway.stop();
  await backend.close();
}
