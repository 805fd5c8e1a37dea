import { ApplicationFailure, setHandler } from '@temporalio/workflow';
import type { ErrorBody } from '../../contract/errors';
import type { EndReason } from '../../contract/lease';
import { type LeaseState, silentMs } from '../../contract/lease-state';
import { isSpot } from '../../contract/market';
import * as messages from '../messages';
import { noteJobWithOutputs, reviewBackstopBriefly } from './backstop';
import { extend, extendBySignal, notRunning } from './extend';
import type { Lease } from './lease';
import { release, setExperiments } from './release';

const NOTICE_DETAIL = 'The cloud gave notice that it takes this spot machine back.';

/** A handler may throw only an `ApplicationFailure`. Any other error would fail the workflow's task, again and again. */
const asFailure = (body: ErrorBody): ApplicationFailure =>
  ApplicationFailure.nonRetryable(body.message, 'Refusal', body);

/** Everything that a lease can be asked or told, in any state. */
export function handleMessages(lease: Lease): void {
  const onlyWhileRunning = {
    validator(_request: unknown): void {
      if (lease.state.status !== 'running') throw asFailure(notRunning(lease));
    },
  };
  const onlyWhileLive = {
    validator(_request: unknown): void {
      if (!lease.isLive) throw asFailure(notRunning(lease));
    },
  };

  setHandler(messages.viewQuery, () => lease.state, { description: "The lease's state." });
  setHandler(messages.lookUpdate, () => {}, {
    validator() {
      throw ApplicationFailure.nonRetryable("The lease's state.", 'State', lease.state);
    },
  });

  setHandler(
    messages.runUpdate,
    (job) => {
      lease.startJobWorkflow(job);
      if (job.has_outputs) noteJobWithOutputs(lease);
    },
    onlyWhileRunning,
  );
  setHandler(messages.followSignal, (job) => lease.startJobWorkflow(job));

  setHandler(
    messages.attachUpdate,
    ({ experiment }) => {
      lease.measureHistory();
      const { experiments } = lease.state;
      return experiments.includes(experiment) ? lease.state : setExperiments(lease, [...experiments, experiment]);
    },
    onlyWhileRunning,
  );

  setHandler(
    messages.extendUpdate,
    async (extension) => {
      const refusal = await extend(lease, extension);
      if (refusal) throw asFailure(refusal);
      await reviewBackstopBriefly(lease);
      return lease.state;
    },
    onlyWhileLive,
  );
  setHandler(messages.extendSignal, (input) => extendBySignal(lease, input), {
    description: 'Adds seconds to the lease (1800 if none are given), within all limits.',
  });

  setHandler(messages.planUpdate, (changes) => changePlan(lease, changes), onlyWhileLive);
  setHandler(messages.limitsChangedSignal, () => {
    lease.backstopNeedsReview = true;
  });

  setHandler(messages.checklistUpdate, ({ running_jobs }) => {
    const { state } = lease;
    return state.status === 'running' ? lease.become({ ...state, checklist: running_jobs }) : state;
  });
  setHandler(messages.releaseUpdate, async (request) => {
    const verdict = await release(lease, request);
    return { verdict, state: lease.state };
  });
  setHandler(messages.releaseSignal, () => lease.end('released'), {
    description: 'Stops the jobs, makes a rescue and deletes the machine, with no checklist.',
  });

  setHandler(messages.terminateUpdate, ({ write_off }) => {
    terminate(lease, write_off);
    return lease.state;
  });
  setHandler(messages.noticeSignal, () => {
    // A job can forge anything on its machine, and no cloud takes back one that was rented on demand.
    if (isSpot(lease.state.offer)) lease.end('preempted', NOTICE_DETAIL, { on_notice: true });
  });
  setHandler(messages.giveBackUpdate, (request) => {
    giveBack(lease, request);
    return lease.state;
  });
  setHandler(messages.reachableSignal, (news) => noteReachability(lease, news));
  setHandler(messages.seemsIdleSignal, () => {
    lease.seemsIdle = true;
  });
  setHandler(messages.machineLostSignal, ({ detail, preempted }) =>
    lease.end(preempted ? 'preempted' : 'machine_lost', detail),
  );
}

/** An operator's ending, which also hurries an ending that is already under way. */
function terminate(lease: Lease, writeOff: boolean): void {
  lease.end('operator');
  if (lease.state.status !== 'cleanup_pending') return;
  const { hurry_at, write_off_asked } = lease.state.ending;
  lease.changeEnding({ hurry_at: hurry_at ?? Date.now(), write_off_asked: write_off_asked || writeOff });
}

const OUT_OF_BUDGET = {
  reason: 'spend_limit',
  detail: "What is left of its task's budget_usd only covers stopping and saving its trials.",
} as const;

const ENDING_FOR: Record<messages.GiveBack, { reason: EndReason; detail: string }> = {
  unneeded: { reason: 'released', detail: 'Its task has nothing more to run on it.' },
  silent: { reason: 'machine_lost', detail: 'It stayed silent while its cloud answered.' },
  stopped: { reason: 'machine_lost', detail: 'Its cloud says that it is stopped.' },
  unfit: { reason: 'provision_failed', detail: "It could not pull or start its task's image." },
  budget_low: OUT_OF_BUDGET,
  budget_spent: OUT_OF_BUDGET,
};

function giveBack(lease: Lease, { why, delete_by }: messages.GiveBackRequest): void {
  const { reason, detail } = ENDING_FOR[why];
  lease.end(reason, detail, why === 'silent' ? { presumed_lost: true } : {});
  const { state } = lease;
  if (why === 'budget_spent' && state.status === 'cleanup_pending')
    lease.changeEnding({ hurry_at: state.ending.hurry_at ?? Date.now(), delete_by });
}

async function changePlan(lease: Lease, changes: messages.PlanChanges): Promise<LeaseState> {
  const plan = { ...lease.state.plan };
  for (const [field, value] of Object.entries(changes)) plan[field as keyof messages.PlanChanges] = value ?? undefined;
  lease.change({ plan });
  await reviewBackstopBriefly(lease);
  return lease.state;
}

function noteReachability(lease: Lease, news: messages.Reachability): void {
  const { reachable, detail, outageIsOurs, isStopped, isDamaged } = news;
  const { state } = lease;
  if (state.status !== 'running') return;
  const { machine } = state;
  if (reachable) {
    if (state.phase === 'ready' && state.detail === detail) return;
    lease.backstopNeedsReview = true;
    lease.become({
      ...state,
      phase: 'ready',
      detail,
      machine: { ...machine, unreachable_since: null, silence: undefined, is_damaged: undefined },
    });
    return;
  }
  const unreachable_since = machine.unreachable_since ?? Date.now();
  const counting_since = outageIsOurs ? null : Date.now();
  const silence = { counted_ms: silentMs(machine.silence), counting_since, stopped: isStopped };
  lease.become({
    ...state,
    phase: 'unreachable',
    detail,
    machine: { ...machine, unreachable_since, silence, is_damaged: isDamaged },
  });
}
