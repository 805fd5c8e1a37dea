import { rateLimited } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import type { Wait } from '../../operations/context';

/** A turn ends after this long at the latest, so that a machine which does not answer holds up no other for long. */
const LONGEST_TURN_MS = 2000;
const RETRY_SECONDS = 5;

export interface Launch<Job> {
  submit(): Promise<Job>;
  /** Most of a launch's work is done after `submit` has answered, so its turn lasts until this ends. */
  awaitStart(job: Job, wait: Wait): Promise<unknown>;
}

interface Queue {
  launching: number;
  /** Each gives one waiting call its turn. The first has waited longest. */
  waiting: Set<() => void>;
}

/**
 * Temporal and the workers take their tasks in order of arrival, so one project's flood of launches would delay every
 * other's. Each project therefore has only a few under way, and the rest wait here, where they cost nothing.
 */
export class LaunchQueues {
  private readonly queues = new Map<string, Queue>();

  /** Throws `rate_limited`, with nothing submitted, if the queue is full, the wait too long, or `signal` aborts first. */
  async inTurn<Job>(projectId: string, signal: AbortSignal, { submit, awaitStart }: Launch<Job>): Promise<Job> {
    const queue = this.queues.get(projectId) ?? { launching: 0, waiting: new Set() };
    this.queues.set(projectId, queue);
    if (queue.launching < LIMITS.launchesAtOnce) queue.launching++;
    else await awaitTurn(queue, signal);

    const until = Date.now() + LONGEST_TURN_MS;
    const turn = new AbortController();
    const timer = setTimeout(() => turn.abort(), LONGEST_TURN_MS).unref();
    turn.signal.addEventListener('abort', () => {
      clearTimeout(timer);
      passTurnOn(queue);
    });

    const submitted = submit();
    submitted
      .then((job) => awaitStart(job, { until, signal: turn.signal }))
      // The caller hears of a failure to submit, and a failure to wait only ends the turn.
      .catch(() => {})
      .finally(() => turn.abort());
    return submitted;
  }
}

function passTurnOn(queue: Queue): void {
  const [giveTurn] = queue.waiting;
  if (giveTurn) giveTurn();
  else queue.launching--;
}

function awaitTurn({ waiting }: Queue, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const message = 'This project is launching jobs faster than they can start, so this one was not. Send it again.';
    const refuse = (): void => reject(rateLimited(message, RETRY_SECONDS));
    if (signal.aborted || waiting.size >= LIMITS.waitingLaunches) return refuse();

    const leaveQueue = (then: () => void) => (): void => {
      waiting.delete(giveTurn);
      clearTimeout(timer);
      signal.removeEventListener('abort', giveUp);
      then();
    };
    const giveTurn = leaveQueue(resolve);
    const giveUp = leaveQueue(refuse);
    const timer = setTimeout(giveUp, LIMITS.launchWaitMs);
    signal.addEventListener('abort', giveUp);
    waiting.add(giveTurn);
  });
}
