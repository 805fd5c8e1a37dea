import { z } from 'zod';
import { checkStore } from '../../operations/store-health';
import type { Services } from '../services';

export const Readiness = z.object({
  ok: z.boolean(),
  store: z.boolean(),
  temporal: z.boolean(),
  worker: z.boolean(),
  problems: z.array(z.string()).describe('One sentence for each part that is down.'),
  warnings: z.array(z.string()).describe('What needs the operator soon, although the service is ready.'),
});
type Readiness = z.infer<typeof Readiness>;

/** Anyone can ask for readiness, with no key. So callers at the same moment share one probe, and no driver's message is passed on. */
export function createReadinessProbe(services: Services): () => Promise<Readiness> {
  let inProgress: Promise<Readiness> | undefined;
  return () => {
    inProgress ??= probe(services).finally(() => {
      inProgress = undefined;
    });
    return inProgress;
  };
}

async function probe(services: Services): Promise<Readiness> {
  const [{ problem: storeProblem, warnings }, hasWorker] = await Promise.all([
    checkStore(services),
    services.workflows.hasWorker().catch(() => undefined),
  ]);
  const problems = [
    storeProblem,
    hasWorker === undefined && 'Temporal does not answer.',
    hasWorker === false && 'No worker is polling.',
    services.gate.draining && 'This gateway is stopping.',
  ].filter((problem) => typeof problem === 'string');
  return {
    ok: problems.length === 0,
    store: !storeProblem,
    temporal: hasWorker !== undefined,
    worker: !!hasWorker,
    problems,
    warnings,
  };
}
