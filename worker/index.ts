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
import type { Dependencies } from '../activities/context';
import { messageOf } from '../contract/errors';
import type { TemporalTarget } from '../temporal/connect';
import { registerSweep } from '../temporal/register';
import { watchQueueOf, webhookQueueOf } from '../workflows/messages';
import { BUNDLE_PATH } from './bundle';

export interface RunningWorker {
  /** Settles when the worker stops, and rejects if it broke down. */
  done: Promise<unknown>;
  stop(): Promise<void>;
}

/** One for each live machine. */
const WATCH_SLOTS = 5000;
/**
 * Workflow tasks share one thread, and after a restart each must first replay its history. With the default 40 at
 * once, all outlast Temporal's 10 s for a task, are thrown away and begin again.
 */
const WORKFLOW_SLOTS = 8;
const DRAIN_MS = 10_000;

/** Sends Temporal's own logging through pino, and leaves signals to the command. Call it once, before any worker. */
export function installRuntime(log: Logger): void {
  const write = (level: LogLevel, message: string, meta: LogMetadata = {}): void => {
    const { workflowId, activityType, attempt, error } = meta;
    // Temporal reports routine things, such as a watch that outlived its workflow, as warnings.
    const routine = level === 'INFO' || /not found on completion|Task not found|No workflows registered/i.test(message);
    const method = routine ? 'debug' : (level.toLowerCase() as Lowercase<LogLevel>);
    log[method](
      { workflow_id: workflowId, activity: activityType, attempt, error: error && messageOf(error) },
      message,
    );
  };
  const at = (level: LogLevel) => (message: string, meta?: LogMetadata) => write(level, message, meta);
  Runtime.install({
    shutdownSignals: [],
    logger: {
      log: write,
      trace: at('TRACE'),
      debug: at('DEBUG'),
      info: at('INFO'),
      warn: at('WARN'),
      error: at('ERROR'),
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
  const connection = await whenTemporalAnswers(log, async () => {
    await Promise.all([workflows.prepare(), registerSweep(workflows.client, settings)]);
    return NativeConnection.connect(target.connectionOptions as NativeConnectionOptions);
  });
  const { watchMachine, deliverWebhook, ...activities } = createActivities(deps);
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
      taskQueue: watchQueueOf(settings.taskQueue),
      activities: { watchMachine },
      maxConcurrentActivityTaskExecutions: WATCH_SLOTS,
    }),
    Worker.create({
      ...common,
      taskQueue: webhookQueueOf(settings.taskQueue),
      activities: { deliverWebhook },
      maxConcurrentActivityTaskPolls: 2,
    }),
  ]);
  const done = Promise.all(workers.map((worker) => worker.run()));
  return {
    done,
    async stop() {
      for (const worker of workers) if (worker.getState() === 'RUNNING') worker.shutdown();
      // An activity that is cut off is retried by the next worker.
      await Promise.race([done.then(() => connection.close()), sleep(DRAIN_MS + 5000, null, { ref: false })]);
    },
  };
}

async function whenTemporalAnswers<T>(log: Logger, connect: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await connect();
    } catch (error) {
      const cause = (error as Error).cause ?? error;
      log.warn(
        { error: messageOf(cause) },
        'Temporal does not answer. Check TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE. Trying again',
      );
      await sleep(1000);
    }
  }
}
