import { type Client, defaultPayloadConverter, WorkflowNotFoundError } from '@temporalio/client';
import { arrayFromPayloads, type Payload } from '@temporalio/common';
import type { History } from '@temporalio/common/lib/proto-utils';
import { beginEnding, isLiveLease, type LeaseState } from '../contract/lease-state';
import type { Results } from '../contract/saving';
import { type FlatLeaseState, upgradeLeaseState, upgradeResults } from '../store/db/migrations/003-lease-states';
import { extendSignal, parseExtendSignal, releaseSignal } from '../workflows/messages';

// Reads the history of a lease's run that began under database format 2. Today's workflow cannot replay it.

type HistoryEvent = NonNullable<History['events']>[number];

/** All that such a run knew or had been asked for, which its row may not show yet. */
export interface RunSummary {
  state: LeaseState;
  results?: Results;
  /** Extensions that were asked for, and whose admission the run had not seen the end of. */
  extensions: { id: string; seconds: number }[];
  /** The cloud had refused the order, and the run had not read that. So the order can safely be sent again. */
  orderWasRefused: boolean;
}

const decode = (input: { payloads?: Payload[] | null } | null | undefined): unknown[] =>
  arrayFromPayloads(defaultPayloadConverter, input?.payloads);

function scheduledActivities(events: HistoryEvent[], name: string): { eventId: number; args: unknown[] }[] {
  return events
    .filter((event) => event.activityTaskScheduledEventAttributes?.activityType?.name === name)
    .map((event) => ({
      eventId: Number(event.eventId),
      args: decode(event.activityTaskScheduledEventAttributes?.input),
    }));
}

/** The events that came after the last workflow task that a worker finished, so that the run never acted on them. */
function unhandledEvents(events: HistoryEvent[]): HistoryEvent[] {
  const lastTask = events.findLast((event) => event.workflowTaskCompletedEventAttributes);
  const handledUpTo = Number(lastTask?.workflowTaskCompletedEventAttributes?.startedEventId ?? 0);
  return events.filter((event) => Number(event.eventId) > handledUpTo);
}

function unfinishedExtensions(events: HistoryEvent[]): RunSummary['extensions'] {
  const finished = new Set(
    events.map((event) => {
      const end = event.activityTaskCompletedEventAttributes ?? event.activityTaskTimedOutEventAttributes;
      return Number(end?.scheduledEventId);
    }),
  );
  return scheduledActivities(events, 'admitExtension')
    .filter(({ eventId }) => !finished.has(eventId))
    .map(({ args: [, id, seconds] }) => ({ id: String(id), seconds: Number(seconds) }));
}

function hasUnreadRefusal(events: HistoryEvent[]): boolean {
  const lastOrder = scheduledActivities(events, 'orderMachine').at(-1);
  return unhandledEvents(events).some(({ activityTaskCompletedEventAttributes: end }) => {
    if (!end || Number(end.scheduledEventId) !== lastOrder?.eventId) return false;
    const [result] = decode(end.result) as [{ outcome: string }];
    return result.outcome === 'refused';
  });
}

function endIfLive(state: LeaseState, reason: 'released' | 'operator', detail: string | null): LeaseState {
  if (!isLiveLease(state)) return state;
  return { ...beginEnding(state, reason, detail), revision: state.revision + 1, updated_at: Date.now() };
}

/** Undefined for a run of today's workflow. */
export function summarizeReleasedRun(runId: string, history: History): RunSummary | undefined {
  const events = history.events ?? [];
  const [input] = decode(events[0]?.workflowExecutionStartedEventAttributes?.input) as [{ state: FlatLeaseState }];
  if ('term' in input.state) return undefined;

  // The run scheduled `recordLease` with each new state, in the same workflow task that confirmed the change.
  const recorded = scheduledActivities(events, 'recordLease').map(({ args }) => args[0] as FlatLeaseState);
  const newest = recorded.reduce((best, each) => (each.revision > best.revision ? each : best), input.state);
  let state = upgradeLeaseState(newest);
  const extensions = unfinishedExtensions(events);

  for (const event of unhandledEvents(events)) {
    const signal = event.workflowExecutionSignaledEventAttributes;
    if (event.workflowExecutionCancelRequestedEventAttributes) {
      state = endIfLive(state, 'operator', 'Its workflow was cancelled.');
    } else if (signal?.signalName === releaseSignal.name) {
      state = endIfLive(state, 'released', null);
    } else if (signal?.signalName === extendSignal.name) {
      const seconds = parseExtendSignal(decode(signal.input)[0]);
      if (seconds !== null) extensions.push({ id: `signal-${runId}-${event.eventId}`, seconds });
    }
  }
  // Revision 0 is kept for a lease whose workflow never started, which the sweep calls off.
  state = { ...state, revision: Math.max(1, state.revision) };
  return { state, results: upgradeResults(newest), extensions, orderWasRefused: hasUnreadRefusal(events) };
}

/** Undefined if the lease has no open run. */
export async function fetchOpenRun(
  client: Client,
  uid: string,
): Promise<{ runId: string; history: History } | undefined> {
  try {
    const { runId, status } = await client.workflow.getHandle(uid).describe();
    if (status.name !== 'RUNNING') return undefined;
    return { runId, history: await client.workflow.getHandle(uid, runId).fetchHistory() };
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}
