import { ApplicationFailure } from '@temporalio/activity';
import { Webhook } from 'standardwebhooks';
import type { DiskSpace } from '../contract/disk-space';
import { type LeaseState, leaseEnding } from '../contract/lease-state';
import { fetchOutside } from '../contract/proxy';
import { parseResults } from '../contract/saving';
import { iso } from '../contract/time';
import type { WebhookEvent, WebhookType } from '../contract/unattended';
import { lastActiveAt, type Meter } from '../operations/jobs/usage';
import type { JobRow } from '../store/records/jobs';
import { lastPayer, monthContaining, roundUsd } from '../store/spend/ledger';
import { listStandings } from '../store/spend/limits';
import type { Dependencies } from './dependencies';

const DELIVERY_MS = 15_000;
const MISSED_JOBS_AT_ONCE = 1000;
/** A limit is near once what has accrued and what is committed reach this part of it. */
const NEAR_LIMIT = 0.8;

/** Starts an event's delivery, if the project has a webhook. The same `subject` gives the same id, and is sent once. */
export async function announce(
  { store, workflows }: Dependencies,
  project_id: string,
  type: WebhookType,
  subject: unknown,
  data: object,
): Promise<void> {
  if (!(await store.secrets.webhook(project_id))) return;
  const id = `msg_${store.sealer.sign('webhook', project_id, type, subject)}`;
  await workflows.startWebhookDelivery({
    id,
    project_id,
    type,
    timestamp: iso(Date.now()),
    data: { project_id, ...data },
  });
}

export async function announceJob(deps: Dependencies, job: JobRow): Promise<void> {
  const { id: job_id, label, kind, sandbox_uid, experiment_id, state, status, exit_code, reason, artifact_id } = job;
  const data = { job_id, label, kind, sandbox_uid, experiment_id, state, status, exit_code, reason, artifact_id };
  await announce(deps, job.project_id, 'job.finished', job_id, {
    ...data,
    cause: job.cause,
    finished_at: iso(job.finished_at),
  });
  if (job.announcement_due) await deps.store.jobs.markAnnounced(job_id);
}

/** For the jobs whose worker died just after it stored their outcome, and which had no workflow left to try again. */
export async function announceMissedJobs(deps: Dependencies): Promise<void> {
  for (const job of await deps.store.jobs.listUnannounced(MISSED_JOBS_AT_ONCE)) await announceJob(deps, job);
}

/** The disk is every project's, so each hears of it. The same `occasion` is sent once. */
export async function announceLowDisk(deps: Dependencies, space: DiskSpace, occasion: string): Promise<void> {
  const data = { level: space.level, free_bytes: space.freeBytes, total_bytes: space.totalBytes };
  for (const project of await deps.store.secrets.listProjectsWithWebhook()) {
    await announce(deps, project, 'service.disk_low', occasion, data);
  }
}

/** A job that comes back to life and stalls again is announced again. */
export function announceStall(deps: Dependencies, job: JobRow, meter: Meter): Promise<void> {
  const { id: job_id, label, kind, sandbox_uid, experiment_id } = job;
  const activeAt = lastActiveAt(job, meter);
  const quiet_seconds = Math.floor((meter.sampled_at - activeAt) / 1000);
  const data = { job_id, label, kind, sandbox_uid, experiment_id, quiet_seconds };
  // The time of a file is known only roughly, and must not make one stall look like two.
  const stillSinceMinute = Math.floor(Math.max(activeAt, meter.busy_at) / 60_000);
  return announce(deps, job.project_id, 'job.stalled', [job_id, stillSinceMinute], data);
}

function leaseData(state: LeaseState): object {
  const { sandbox_uid, experiments, offer, status, detail, term } = state;
  return {
    sandbox_uid,
    experiment_id: experiments[0] ?? null,
    provider: offer.provider,
    instance_type: offer.instance_type,
    status,
    end_reason: leaseEnding(state)?.reason ?? null,
    detail,
    expires_at: iso(term?.expires_at ?? null),
  };
}

/** Sends whatever a lease's new state is news of. */
export async function announceLease(deps: Dependencies, state: LeaseState): Promise<void> {
  const { store, settings } = deps;
  const { project_id, sandbox_uid: uid } = state;
  if (!(await store.secrets.webhook(project_id))) return;
  if (state.status === 'terminated') {
    const lease = await store.leases.get(uid);
    const { cost_usd } = lease;
    const results = parseResults(lease);
    return announce(deps, project_id, 'sandbox.terminated', uid, {
      ...leaseData(state),
      cost_usd: cost_usd && roundUsd(cost_usd),
      written_off: state.phase === 'written_off',
      retained_artifact_id: results?.retained?.artifact_id ?? null,
      rescued_artifact_id: results?.rescued_artifact_id ?? null,
    });
  }
  const deletingMs = state.updated_at - (state.order.deleting_since ?? 0);
  if (state.phase === 'deletion_stuck' && deletingMs >= settings.timings.stuckMs) {
    await announce(deps, project_id, 'sandbox.cleanup_stuck', uid, leaseData(state));
  }
  await announceNearLimits(deps, state);
}

async function announceNearLimits(deps: Dependencies, { project_id, sandbox_uid: uid }: LeaseState): Promise<void> {
  const { store } = deps;
  const books = await store.spend.books(project_id, monthContaining(Date.now()).from);
  const payer = lastPayer(await store.leases.get(uid));
  const experiment = payer === null ? undefined : await store.experiments.get(project_id, payer);
  const project = await store.projects.get(project_id);
  const clouds = await store.accounts.listProjectProviders(project_id, deps.settings);
  for (const { accrued, committed, ...limit } of listStandings(project, clouds, books, experiment)) {
    if (limit.size === 0 || accrued + committed < NEAR_LIMIT * limit.size) continue;
    await announce(deps, project_id, 'spend.near_limit', limit, {
      ...limit,
      accrued_usd: roundUsd(accrued),
      committed_usd: roundUsd(committed),
    });
  }
}

export function webhookActivities(deps: Dependencies) {
  return {
    announceExpiry: (state: LeaseState): Promise<void> =>
      announce(
        deps,
        state.project_id,
        'sandbox.expiring',
        [state.sandbox_uid, state.term?.expires_at],
        leaseData(state),
      ),

    /** Signed as Standard Webhooks. Its failures enter a history, so they name neither the URL nor the answer. */
    async deliverWebhook({ id, project_id, type, timestamp, data }: WebhookEvent): Promise<'delivered' | 'no webhook'> {
      const webhook = await deps.store.secrets.webhook(project_id);
      if (!webhook) return 'no webhook';
      const body = JSON.stringify({ type, timestamp, data });
      const now = new Date();
      const headers = {
        'content-type': 'application/json',
        'webhook-id': id,
        'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
        'webhook-signature': new Webhook(webhook.secret).sign(id, now, body),
      };
      const signal = AbortSignal.timeout(DELIVERY_MS);
      const response = await fetchOutside(webhook.url, {
        method: 'POST',
        headers,
        body,
        redirect: 'manual',
        signal,
      }).catch(() => undefined);
      await response?.body?.cancel();
      if (response?.ok) return 'delivered';
      throw ApplicationFailure.retryable(
        response ? `The receiver answered ${response.status}.` : 'The receiver did not answer.',
      );
    },
  };
}
