import { temporalFromEnv } from '../../temporal/connect';
import { ensurePrograms } from '../programs';
import { openBackend } from '../service/backend';
import { stopRequested } from '../service/signals';
import { readSettings } from '../settings';

/** Runs a worker alone, against any Temporal. */
export async function runWorker(): Promise<void> {
  const stop = stopRequested();
  const settings = readSettings();
  const temporal = temporalFromEnv();
  if (settings.localProvider) await ensurePrograms();
  const backend = await openBackend(settings, temporal);
  // Loaded only now, so that a wrong setting is reported without waiting for it.
  const { installRuntime, startWorker } = await import('../../worker');
  installRuntime(backend.log);
  // Starting waits for Temporal, so a signal to stop may come first.
  const worker = await Promise.race([startWorker(backend, temporal), stop]);
  if (!worker) return;
  backend.log.info({ task_queue: settings.taskQueue }, 'worker polling');
  await Promise.race([stop, worker.done]);
  await worker.stop();
  await backend.close();
}
