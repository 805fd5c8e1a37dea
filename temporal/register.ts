import { type Client, type Connection, isGrpcServiceError, ScheduleAlreadyRunning } from '@temporalio/client';
import type { Settings } from '../contract/settings';
import { SEARCH_ATTRIBUTES } from '../workflows/messages';

/** Temporal's `IndexedValueType`. */
const INDEXED_AS = { KEYWORD: 2, KEYWORD_LIST: 7 } as const;
/** gRPC's INVALID_ARGUMENT, PERMISSION_DENIED and UNIMPLEMENTED: a "no" that waiting will not change. */
const REFUSED = [3, 7, 12];

/** True if leases can carry search attributes. Temporal Cloud takes them only through its own tools. */
export async function registerSearchAttributes(client: Client): Promise<boolean> {
  const { namespace } = client.options;
  const attributes = Object.values(SEARCH_ATTRIBUTES);
  const falseIfRefused = (error: unknown): boolean => {
    const grpc = isGrpcServiceError(error) ? error : (error as Error).cause;
    if (isGrpcServiceError(grpc) && REFUSED.includes(grpc.code)) return false;
    throw error;
  };
  const areUsable = (): Promise<boolean> =>
    client.workflow.count(attributes.map(({ name }) => `${name} = "-"`).join(' AND ')).then(() => true, falseIfRefused);
  if (await areUsable()) return true;

  const searchAttributes = Object.fromEntries(attributes.map(({ name, type }) => [name, INDEXED_AS[type]]));
  const { operatorService } = client.connection as Connection;
  await operatorService.addSearchAttributes({ namespace, searchAttributes }).catch(() => {});
  return areUsable();
}

export const sweepScheduleId = (taskQueue: string): string => `${taskQueue}-sweep`;

/** Makes the Schedule that runs the sweep, or brings its period up to date. */
export async function registerSweep(client: Client, { taskQueue, sweepSeconds }: Settings): Promise<void> {
  const scheduleId = sweepScheduleId(taskQueue);
  const spec = { intervals: [{ every: sweepSeconds * 1000 }] };
  try {
    await client.schedule.create({
      scheduleId,
      spec,
      policies: { overlap: 'SKIP', catchupWindow: Math.max(sweepSeconds, 10) * 1000 },
      action: {
        type: 'startWorkflow',
        workflowType: 'sweepWorkflow',
        workflowId: scheduleId,
        taskQueue,
        // A run that hangs must not make the Schedule skip for ever.
        workflowExecutionTimeout: '30m',
        staticSummary: 'Look for stray machines and dead workflows',
      },
    });
  } catch (error) {
    if (!(error instanceof ScheduleAlreadyRunning)) throw error;
    const handle = client.schedule.getHandle(scheduleId);
    const [interval] = (await handle.describe()).spec.intervals ?? [];
    if (interval?.every !== sweepSeconds * 1000) await handle.update((previous) => ({ ...previous, spec }));
  }
}
