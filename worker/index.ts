import { setTimeout as sleep } from 'node:timers/promises';
import {
  type LogLevel,
  type LogMetadata,
  NativeConnection,
  type NativeConnectionOptions,
  Runtime,
  Worker,
} from '@temporalio/worker';
import type { Logger } from 'pino';
import { createActivities } from '../activities';
import type { Dependencies } from '../activities/dependencies';
import { handOverLeases } from '../activities/reconcile/hand-over';
import { WatchShare } from '../activities/watch/share';
import { createWatch } from '../activities/watch/watch';
import { errorMessage } from '../contract/errors';
import type { TemporalTarget } from '../temporal/connect';
import { registerSweep } from '../temporal/register';
import { webhookQueue } from '../workflows/messages';
import { BUNDLE_PATH } from './bundle';
import { watchDisk } from './disk-watch';

export interface RunningWorker {
  /** Settles when the worker stops, and rejects if it broke down. */
  done: Promise<unknown>;
  stop(): Promise<void>;
}

/**
 * Workflow tasks share one thread, and after a restart each must first replay its history. With the default 40 at
 * once, all outlast Temporal's 10 s for a task, are thrown away and begin again.
 */
const WORKFLOW_SLOTS = 8;
/** How long a worker that is asked to stop lets its activities finish. */
const DRAIN_MS = 10_000;

/** Sends Temporal's own logging through pino, and leaves signals to the command. Call it once, before any worker. */
export function installRuntime(log: Logger): void {
  const write = (level: LogLevel, message: string, meta: LogMetadata = {}): void => {
    const { workflowId, activityType, attempt, error } = meta;
    // Temporal reports routine things, such as a watch that outlived its workflow, as warnings.
    const isRoutine =
      level === 'INFO' || /not found on completion|Task not found|No workflows registered/i.test(message);
    const method = isRoutine ? 'debug' : (level.toLowerCase() as Lowercase<LogLevel>);
    log[method](
      { workflow_id: workflowId, activity: activityType, attempt, error: error && errorMessage(error) },
      message,
    );
  };
  const writeAt = (level: LogLevel) => (message: string, meta?: LogMetadata) => write(level, message, meta);
  Runtime.install({
    shutdownSignals: [],
    logger: {
      log: write,
      trace: writeAt('TRACE'),
      debug: writeAt('DEBUG'),
      info: writeAt('INFO'),
      warn: writeAt('WARN'),
      error: writeAt('ERROR'),
    },
    telemetryOptions: { logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} } },
  });
}

/** Waits for Temporal if it is not up yet. */
export async function startWorker(
  deps: Dependencies,
  target: TemporalTarget,
  codePath = BUNDLE_PATH,
): Promise<RunningWorker> {
  const { settings, workflows, log } = deps;
  const stopping = new AbortController();
  const watchingDisk = watchDisk(deps, stopping.signal);
  const connection = await retryUntilTemporalAnswers(log, async () => {
    await Promise.all([workflows.prepare(), registerSweep(workflows.client, settings)]);
    await handOverLeases(deps);
    return NativeConnection.connect(target.connectionOptions as NativeConnectionOptions);
  });
  const { deliverWebhook, ...activities } = createActivities(deps);
  const common = { connection, namespace: target.namespace };
  const workers = await Promise.all([
    Worker.create({
      ...common,
      taskQueue: settings.taskQueue,
      workflowBundle: { codePath },
      activities,
      maxConcurrentActivityTaskExecutions: 1000,
      maxConcurrentWorkflowTaskExecutions: WORKFLOW_SLOTS,
      // New jobs and replays share a queue with four partitions. With fewer polls than that, a busy worker neglects some.
      nonStickyToStickyPollRatio: 0.5,
      // A dead worker's leases answer again after this long, not after the default 10 s.
      stickyQueueScheduleToStartTimeout: '1s',
      shutdownGraceTime: DRAIN_MS,
    }),
    Worker.create({
      ...common,
      taskQueue: webhookQueue(settings.taskQueue),
      activities: { deliverWebhook },
      maxConcurrentActivityTaskPolls: 2,
    }),
  ]);
  const watchingMachines = new WatchShare(deps, createWatch(deps)).run(stopping.signal);
  const done = Promise.all(workers.map((worker) => worker.run()));
  return {
    done,
    async stop() {
      stopping.abort();
      for (const worker of workers) if (worker.getState() === 'RUNNING') worker.shutdown();
      const drained = Promise.all([done.then(() => connection.close()), watchingDisk, watchingMachines]);
      // An activity that is cut off is retried by the next worker.
      await Promise.race([drained, sleep(DRAIN_MS + 5000, null, { ref: false })]);
    },
  };
}

async function retryUntilTemporalAnswers<T>(log: Logger, connect: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await connect();
    } catch (error) {
      const cause = (error as Error).cause ?? error;
      log.warn(
        { error: errorMessage(cause) },
        'Cannot start yet. If Temporal does not answer, check TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE. Trying again',
      );
      await sleep(1000);
    }
  }
}
