import { ApplicationFailure, CancellationScope, setHandler, uuid4 } from '@temporalio/workflow';
import type { ErrorBody } from '../contract/errors';
import { extend, notRunning } from './extend';
import type { Lease } from './lease-state';
import * as messages from './messages';
import { quick } from './steps';

const DEFAULT_EXTENSION_SECONDS = 1800;

/** Any other kind of error in a handler would wedge the workflow. */
const refusal = (body: ErrorBody): ApplicationFailure => ApplicationFailure.nonRetryable(body.message, 'Refusal', body);

export function handleMessages(lease: Lease): void {
  const whileRunning = (): void => {
    if (lease.state.status !== 'running') throw refusal(notRunning(lease));
  };
  const whileLive = (): void => {
    if (!lease.live) throw refusal(notRunning(lease));
  };

  setHandler(messages.viewQuery, () => lease.state, { description: "The lease's state." });
  setHandler(messages.lookUpdate, () => {}, {
    validator() {
      throw ApplicationFailure.nonRetryable("The lease's state.", 'State', lease.state);
    },
  });

  setHandler(messages.runUpdate, (job) => lease.follow(job), { validator: (_job) => whileRunning() });
  setHandler(messages.followSignal, (job) => lease.follow(job));

  setHandler(
    messages.attachUpdate,
    ({ experiment }) => {
      lease.measureHistory();
      const { experiments } = lease.state;
      return experiments.includes(experiment)
        ? lease.state
        : lease.change({ experiments: [...experiments, experiment], checklist: null });
    },
    { validator: (_request) => whileRunning() },
  );

  setHandler(
    messages.extendUpdate,
    async ({ id, seconds }) => {
      const refused = await extend(lease, id, seconds);
      if (refused) throw refusal(refused);
      return lease.state;
    },
    {
      validator: (_request) => whileLive(),
    },
  );
  setHandler(messages.extendSignal, (input) => extendByHand(lease, input), {
    description: 'Adds seconds to the lease (1800 if none are given), within all limits.',
  });

  setHandler(messages.checklistUpdate, ({ running_jobs }) =>
    lease.state.status === 'running' ? lease.change({ checklist: running_jobs }) : lease.state,
  );
  setHandler(messages.releaseUpdate, async (request) => ({
    verdict: await release(lease, request),
    state: lease.state,
  }));
  setHandler(messages.releaseSignal, () => lease.end('released'), {
    description: 'Stops the jobs and deletes the machine, with no checklist.',
  });

  setHandler(messages.terminateUpdate, ({ write_off }) => {
    lease.end('operator');
    const { status, hurry_at, write_off_asked } = lease.state;
    if (status === 'terminated') return lease.state;
    return lease.change({ hurry_at: hurry_at ?? Date.now(), write_off_asked: write_off_asked || write_off });
  });

  setHandler(messages.reachableSignal, ({ reachable, detail }) => {
    const { state } = lease;
    if (state.status !== 'running' || (state.reachable === reachable && state.detail === detail)) return;
    const unreachable_at = reachable ? null : (state.unreachable_at ?? Date.now());
    lease.change({ reachable, unreachable_at, detail, phase: reachable ? 'ready' : 'unreachable' });
  });
}

/** A signal has no reply, so a refusal is left in `detail`. */
async function extendByHand(lease: Lease, input: unknown): Promise<void> {
  const given = typeof input === 'object' && input !== null ? (input as { seconds?: unknown }).seconds : input;
  const seconds = typeof given === 'string' ? Number(given) : (given ?? DEFAULT_EXTENSION_SECONDS);
  const refused = 'The extend signal was refused: ';
  const problem =
    typeof seconds === 'number' && Number.isSafeInteger(seconds) && seconds > 0
      ? (await extend(lease, uuid4(), seconds))?.message
      : 'it takes a whole number of seconds, such as 600 or {"seconds": 600}.';
  if (lease.live && (problem || lease.state.detail?.startsWith(refused)))
    lease.change({ detail: problem ? refused + problem : null });
}

/** The second step of a release. It ends a running machine only if what the checklist showed is still true. */
async function release(
  lease: Lease,
  { experiment }: messages.ReleaseRequest,
): Promise<messages.ReleaseVerdict['verdict']> {
  let checked: { running: string[]; at: number } | undefined;
  // Other handlers run at the `await`, so everything is judged again after it.
  for (;;) {
    const { status, experiments, checklist } = lease.state;
    if (!lease.live) return 'ending';
    if (experiment !== undefined && experiments.some((id) => id !== experiment)) {
      if (experiments.includes(experiment))
        lease.change({ experiments: experiments.filter((id) => id !== experiment), checklist: null });
      return 'detached';
    }
    if (status === 'running') {
      if (checklist === null) return 'needs_checklist';
      if (!checked) {
        const at = lease.jobsFollowed;
        const { runningCommands } = quick('Look for jobs started since the checklist');
        checked = { at, running: await CancellationScope.nonCancellable(() => runningCommands(lease.uid)) };
        continue;
      }
      if (checked.at !== lease.jobsFollowed || checked.running.some((id) => !checklist.includes(id)))
        return 'needs_checklist';
    }
    lease.end('released');
    return 'ending';
  }
}
