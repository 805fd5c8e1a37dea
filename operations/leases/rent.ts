import { Refusal } from '../../contract/errors';
import { isLive } from '../../contract/lease';
import type { Offer } from '../../contract/offer';
import type { Search } from '../../contract/unattended';
import { backstopRules } from '../../providers/clouds';
import type { Call, EarlierResult } from '../../store/records/calls';
import type { Lease } from '../../store/records/leases';
import type { LeaseDraft } from '../../store/spend/admission';
import type { ProjectContext, Repeatable } from '../context';
import { openRegistryLogin } from '../jobs/image';
import { type Choice, chooseOffers, type NeedsSelection } from '../providers/choose-offers';
import { draftLease, waitsForCapacity } from './draft';
import {
  DEFAULT_TIME_LIMIT_SECONDS,
  fieldsIgnoredByReuse,
  normalizeRentRequest,
  type RentRequest,
  toSearch,
  withoutDefaults,
} from './rent-request';

export interface Rental {
  outcome: 'rented';
  lease: Lease;
  /** The request as it was understood, with its key and paths normalised. */
  request: RentRequest;
  /** The experiment's live machine was given instead of a new one. */
  reused: boolean;
  /** The fields of the request that a reuse did not apply. */
  ignoredFields: string[];
}

/** A task that rents a machine, and what for. */
export interface RentingTask {
  id: string;
  /** Of the machine among the task's own. It takes the place of an idempotency key. */
  number: number;
  machinesWanted: number;
  fill: Search['fill'];
  avoid: Search['avoid'];
}

interface Admitted {
  uid: string;
  reused: boolean;
}

/** Admits a rental against the project's limits, writes its lease and starts the lease's workflow. */
export async function rentMachine(
  context: ProjectContext,
  { idempotency_key, ...asGiven }: RentRequest & Repeatable,
  task?: RentingTask,
): Promise<Rental | NeedsSelection> {
  const { store, project } = context;
  const request = normalizeRentRequest(asGiven);
  const inputs = { ...request, time_limit: request.time_limit ?? DEFAULT_TIME_LIMIT_SECONDS };
  const call = task
    ? store.calls.describe(project.id, 'machine of a task', `${task.id} ${task.number}`, null)
    : store.calls.describe(project.id, 'sandbox.request', idempotency_key, inputs, withoutDefaults(inputs));
  const earlier = await store.calls.find(call);
  if (earlier) return startRental(context, request, toAdmitted(earlier));

  await requireAllowedExperiment(context, request.experiment_id);
  await openRegistryLogin(context, request);
  const reused = await reuseLiveMachine(context, call, request);
  if (reused) return startRental(context, request, reused);

  const search = { ...toSearch(request), fill: task?.fill, avoid: task?.avoid };
  const chosen = await chooseOffers(context, search);
  if (chosen.outcome === 'needs_selection') return chosen;
  const draft = (offer: Offer): LeaseDraft => draftLease(context, request, offer, search, task);
  return startRental(context, request, await admitFirstAllowed(context, call, request, draft, chosen.choices));
}

/** A call that rented a machine is recorded under the lease's own id, and one that reused a machine is not. */
const toAdmitted = ({ id, sandbox_uid }: EarlierResult): Admitted => ({ uid: sandbox_uid, reused: id !== sandbox_uid });

export async function requireAllowedExperiment(
  { store, project }: ProjectContext,
  experimentId?: string,
): Promise<void> {
  const { require_approval, experiment_limit_usd } = project.rules;
  const hasRuleForExperiments = require_approval || experiment_limit_usd !== null;
  if (experimentId === undefined && hasRuleForExperiments) {
    const rule = require_approval ? 'require_approval' : 'experiment_limit_usd';
    throw new Refusal('execution_not_allowed', `This project has ${rule}, so a request must give an experiment_id.`);
  }
  await store.experiments.requireExecution(project, experimentId ?? null);
}

/** This spares asking the clouds for offers. Admission looks again in its transaction, which settles a race. */
async function reuseLiveMachine(
  { store, project }: ProjectContext,
  call: Call,
  { experiment_id, additional }: RentRequest,
): Promise<Admitted | undefined> {
  if (experiment_id === undefined || additional) return undefined;
  const [current] = await store.leases.ofExperiment(project.id, experiment_id);
  if (!current || !isLive(current)) return undefined;
  return toAdmitted(await store.calls.claim(call, { id: 'reuse', sandbox_uid: current.id }));
}

/** A limit that refuses one cloud's offer may allow the next. If it allows none, the best offer's refusal is thrown. */
async function admitFirstAllowed(
  context: ProjectContext,
  call: Call,
  request: RentRequest,
  draft: (offer: Offer) => LeaseDraft,
  choices: Choice[],
): Promise<Admitted> {
  let firstRefusal: Refusal | undefined;
  for (const { offer, account } of choices) {
    try {
      return await context.store.admission.request({
        call,
        publicKey: request.public_key,
        accountId: account.id,
        reuse: !request.additional,
        backstop: backstopRules(offer.provider, context.settings.timings.graceMs),
        retain: request.retain,
        waits: waitsForCapacity(request, offer),
        draft: draft(offer),
      });
    } catch (error) {
      const hitLimit = error instanceof Refusal && (error.code === 'spend_limit' || error.code === 'lease_limit');
      if (!hitLimit) throw error;
      firstRefusal ??= error;
    }
  }
  throw firstRefusal;
}

async function startRental(
  { store, workflows }: ProjectContext,
  request: RentRequest,
  { uid, reused }: Admitted,
): Promise<Rental> {
  const lease = await store.leases.get(uid);
  // A repeat or a reuse starts the workflow too, because the call that admitted the lease may have got no further.
  const workflowHasReported = lease.revision > 0;
  if (!workflowHasReported) await workflows.startLease(lease);
  const ignoredFields = reused ? fieldsIgnoredByReuse(request, lease.state.offer) : [];
  return { outcome: 'rented', lease, request, reused, ignoredFields };
}
