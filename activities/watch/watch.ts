import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { errorMessage } from '../../contract/errors';
import { isLive } from '../../contract/lease';
import { type Logins, Runner } from '../../machine/runner/runner';
import { LoginRefused } from '../../machine/ssh/connection';
import { CannotInstall, MachineRefused } from '../../machine/ssh/pool';
import type { Lease } from '../../store/records/leases';
import {
  machineLostSignal,
  noticeSignal,
  type Reachability,
  reachableSignal,
  receiptSignal,
} from '../../workflows/messages';
import { askCloudAboutSilence } from '../cloud/outage';
import { connectToMachine, type Dependencies } from '../dependencies';
import { saveWhileWorkRuns } from '../save/periodic';
import { reportIdleness } from './idleness';
import { ReceiptQueue } from './receipt-queue';
import type { Watch } from './share';
import { createSampleWriter, UsageRecorder } from './usage';

/** Why a watch ended: the cloud says that the machine is gone, or its lease no longer needs watching. */
type WatchEnd = { gone: true; detail: string; preempted?: boolean } | { gone: false };

const FIRST_RECONNECT_MS = 100;
const TELL_AGAIN_MS = 60_000;
const REACHABLE: Reachability = { reachable: true, detail: null };
const PREEMPTED_DETAIL = 'The cloud has taken this spot machine back.';
const ACCESS_LOST: Reachability = {
  reachable: false,
  isDamaged: true,
  detail: "The lease's keys are missing from ~/.ssh/authorized_keys and cannot be put back, so no new login works.",
};
const STOPPED_DETAIL = 'The cloud says that the machine is stopped. It may still bill.';

/** What the cloud says of a machine that does not answer. */
type CloudVerdict =
  | { machine: 'gone'; detail: string; preempted?: boolean }
  | { machine: 'stopped' }
  | { machine: 'may_be_up'; outageIsOurs: boolean };

/** A watch holds one SSH channel for as long as its lease runs. Meanwhile it makes the due saves and looks for idleness. */
export function createWatch(deps: Dependencies): Watch {
  const { store, workflows, settings, keys } = deps;
  const storeSample = createSampleWriter(deps);

  /** A job whose receipt was removed is never reported again, so each has its workflow ask the machine. */
  async function wakeRunningJobs(lease: Lease): Promise<void> {
    for (const job of await workflows.openJobs(lease)) await workflows.wakeJob(job, receiptSignal);
  }

  /** A machine with no room for them is still watched. Its `merv_run` refuses until a later connection succeeds. */
  async function restoreLabels({ id }: Lease, runner: Runner): Promise<void> {
    try {
      await runner.restoreLabels(await store.jobs.listMervRunLabels(id));
    } catch (error) {
      if (!(error instanceof MachineRefused)) throw error;
      deps.log.warn({ sandbox_uid: id, error: error.message }, 'cannot restore the labels of merv_run');
    }
  }

  /** Acts on what the machine says until the connection is lost, and gives the error that ended it. */
  async function followMachine(
    lease: Lease,
    cancelled: AbortSignal,
    onAnswer: (news: Reachability) => Promise<void>,
  ): Promise<unknown> {
    const logins: Logins = [lease.id, keys.service(lease.id).publicKey, keys.authority(lease.id).publicKey];
    const runner = new Runner(connectToMachine(deps, lease));
    const connection = new AbortController();
    const disconnect = (): void => connection.abort();
    const queue = new ReceiptQueue(deps, lease.id, runner, connection.signal);
    const usage = new UsageRecorder(deps, lease, storeSample);
    const sampling = { everyMs: settings.timings.sampleMs, take: (line: string) => usage.take(line) };

    cancelled.addEventListener('abort', disconnect);
    try {
      let news = REACHABLE;
      for await (const event of runner.watch(connection.signal, logins, sampling)) {
        if (typeof event === 'object') {
          await queue.add(event);
        } else if (event === 'preempted') {
          await workflows.signal(lease.id, noticeSignal, null);
        } else if (event === 'repaired') {
          await wakeRunningJobs(lease);
          await restoreLabels(lease, runner);
        } else {
          if (event !== 'ready') news = event === 'access lost' ? ACCESS_LOST : REACHABLE;
          await onAnswer(news);
        }
      }
      return new Error('The watch ended.');
    } catch (error) {
      return error;
    } finally {
      cancelled.removeEventListener('abort', disconnect);
      disconnect();
    }
  }

  /** Only the cloud can say that a machine is gone, and an outage of the cloud says nothing. Notes a new address too. */
  async function askCloud(lease: Lease): Promise<CloudVerdict> {
    const { found, outageIsOurs } = await askCloudAboutSilence(deps, lease);
    if (found?.state === 'up' && lease.access) {
      const { host, port } = found.ssh;
      const hasMoved = host !== lease.access.host || port !== lease.access.port;
      if (hasMoved) await store.leases.setAccess(lease.id, { ...lease.access, host, port });
    }
    const isDown = found?.state === 'ended' || found?.state === 'gone' || found?.state === 'remnants';
    if (isDown && found.preempted) return { machine: 'gone', detail: PREEMPTED_DETAIL, preempted: true };
    switch (found?.state) {
      case 'ended':
        return { machine: 'gone', detail: found.detail ?? 'The cloud has ended the machine.' };
      case 'gone':
      case 'remnants':
        return { machine: 'gone', detail: 'The cloud no longer has the machine.' };
      case 'stopped':
        return found.mayResume ? { machine: 'may_be_up', outageIsOurs } : { machine: 'stopped' };
      default:
        return { machine: 'may_be_up', outageIsOurs };
    }
  }

  /** Connects again and again for as long as the lease is live, and tells the lease whether its machine answers. */
  async function watch(uid: string, signal: AbortSignal): Promise<WatchEnd> {
    let known: Reachability | undefined;
    /** Every signal is stored in the lease's history, so only a change is sent. */
    const tellLease = async (news: Reachability): Promise<void> => {
      if (isDeepStrictEqual(news, known)) return;
      await workflows.signal(uid, reachableSignal, news);
      known = news;
    };

    for (let failures = 0; !signal.aborted; failures++) {
      const lease = await store.leases.get(uid);
      if (!isLive(lease) || signal.aborted) break;
      known ??= lease.state.phase === 'unreachable' ? { reachable: false, detail: null } : REACHABLE;
      const problem = await followMachine(lease, signal, async (news) => {
        failures = 0;
        await tellLease(news);
      });
      if (signal.aborted || !isLive(await store.leases.get(uid))) break;

      // One dropped connection is no news, and is simply made again.
      if (failures > 0) {
        const verdict = await askCloud(lease);
        if (verdict.machine === 'gone') return { gone: true, detail: verdict.detail, preempted: verdict.preempted };
        if (verdict.machine === 'stopped')
          await tellLease({ reachable: false, detail: STOPPED_DETAIL, isStopped: true });
        else {
          const isDamaged = problem instanceof LoginRefused || problem instanceof CannotInstall;
          const { outageIsOurs } = verdict;
          await tellLease({ reachable: false, detail: errorMessage(problem), outageIsOurs, isDamaged });
        }
      }
      const pauseMs = Math.min(FIRST_RECONNECT_MS * 2 ** failures, settings.timings.pollMs);
      await sleep(pauseMs, null, { signal }).catch(() => {});
    }
    return { gone: false };
  }

  return async (uid, stopped) => {
    const ended = new AbortController();
    const stop = (): void => ended.abort();
    stopped.addEventListener('abort', stop);
    void saveWhileWorkRuns(deps, uid, ended.signal);
    void reportIdleness(deps, uid, ended.signal);
    try {
      // The row has the last word, since a run that is terminated by hand loses the signals that it has not read.
      for (let end = await watch(uid, stopped); end.gone; end = await watch(uid, stopped)) {
        await workflows.signal(uid, machineLostSignal, { detail: end.detail, preempted: end.preempted });
        await sleep(TELL_AGAIN_MS, null, { signal: stopped }).catch(() => {});
      }
    } finally {
      stopped.removeEventListener('abort', stop);
      stop();
    }
  };
}
