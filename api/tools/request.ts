import { z } from 'zod';
import { Refusal } from '../../contract/errors';
import { newId } from '../../contract/ids';
import { isLive, type LeaseState, LeaseStatus, WORKSPACE } from '../../contract/lease';
import { type Filters, Offer } from '../../contract/offer';
import type { Plan, Search } from '../../contract/unattended';
import { literalWarning, workspacePath } from '../../machine/paths';
import { normalizePublicKey } from '../../machine/public-key';
import { matches, sameName } from '../../providers/catalog';
import { backstopOf } from '../../providers/clouds';
import type { Call } from '../../store/calls';
import type { Lease } from '../../store/leases';
import { chooseOffers } from '../choose-offer';
import { filters, withKnownProvider } from '../offers';
import { agentTool, type Context } from '../tool';
import { Facts, factsOf } from '../views/lease';
import { hintOf, id, idempotencyKey, name, paths, publicKey, waitSeconds } from './fields';
import { awaitSettled } from './machines';
import { CloudErrors } from './options';

const DEFAULT_TIME_LIMIT = 3600;
/** The most that `auto_extend` commits at a time. */
const LONGEST_STEP_SECONDS = 1800;
const WEEK_SECONDS = 7 * 86_400;
const FILTER_NAMES = Object.keys(filters) as (keyof Filters)[];

const wishes = {
  public_key: publicKey.describe('The text of your OpenSSH .pub file.'),
  experiment_id: id.optional().describe('Any text. Its live machine is reused.'),
  instance_type: name.toLowerCase().optional(),
  ...filters,
  time_limit: z.int().min(10).optional().describe('Seconds, boot included (3600).'),
  additional: z.boolean().default(false).describe('Rent although the experiment has a machine.'),
  select: z.enum(['cheapest']).optional().describe('Rent the cheapest match, failing over across clouds.'),
  max_price_usd_per_hour: z.number().min(0).optional(),
  wait_for_capacity_seconds: z.int().min(0).max(WEEK_SECONDS).optional(),
  auto_extend: z.boolean().default(false).describe('Extend while a job runs.'),
  idle_timeout_seconds: z
    .int()
    .min(0)
    .max(WEEK_SECONDS)
    .optional()
    .describe('End after this long with no job or SSH session.'),
  retain: paths.optional().describe('Workspace paths, kept as an artifact when it ends.'),
};
type Wishes = z.output<z.ZodObject<typeof wishes>>;

const Reply = Facts.extend({
  status: z.enum([...LeaseStatus.options, 'needs_selection']),
  reused: z.boolean().optional(),
  options: z.array(Offer).optional(),
  errors: CloudErrors.optional(),
});
type Reply = z.infer<typeof Reply>;

export const request = agentTool({
  name: 'sandbox.request',
  summary:
    'Rent a machine. It bills until it is released or expires. Without instance_type or select it only lists options.',
  effect: 'writes',
  input: { ...wishes, idempotency_key: idempotencyKey, wait_seconds: waitSeconds },
  output: Reply,
  async run({ idempotency_key, wait_seconds, ...input }, context) {
    const { store, workflows, project } = context;
    const retain = [...new Set(input.retain?.map((path) => workspacePath(WORKSPACE, path, 'retain')))];
    const wanted = withKnownProvider({
      ...input,
      retain: retain.length ? retain : undefined,
      public_key: normalizePublicKey(input.public_key),
    });
    const inputs = { ...wanted, time_limit: wanted.time_limit ?? DEFAULT_TIME_LIMIT };
    const call = store.calls.describe(project.id, 'sandbox.request', idempotency_key, inputs);
    const earlier = await store.calls.find(call);
    const made = earlier
      ? { uid: earlier.sandbox_uid, reused: earlier.id !== earlier.sandbox_uid }
      : await rent(context, call, wanted);
    if (!('uid' in made)) return made;

    const admitted = await store.leases.get(made.uid);
    // Also on a repeat or a reuse: the call that admitted it may have got no further.
    if (admitted.revision === 0) await workflows.start(admitted);
    const lease = await awaitSettled(context, admitted, wait_seconds);
    const facts = await factsOf(context, lease, wanted);
    return {
      ...facts,
      reused: made.reused,
      hint: hintOf(made.reused ? reuseHint(lease, wanted) : literalWarning(retain), facts.hint),
    };
  },
});

async function rent(context: Context, call: Call, wanted: Wishes): Promise<{ uid: string; reused: boolean } | Reply> {
  const { store, project, settings } = context;
  const { experiment_id, additional } = wanted;
  const { require_approval, experiment_limit_usd } = project.rules;
  if (experiment_id === undefined && (require_approval || experiment_limit_usd !== null)) {
    const rule = require_approval ? 'require_approval' : 'experiment_limit_usd';
    throw new Refusal('execution_not_allowed', `This project has ${rule}, so a request must give an experiment_id.`);
  }
  await store.experiments.requireExecution(project, experiment_id ?? null);
  const [current] =
    experiment_id === undefined || additional ? [] : await store.leases.ofExperiment(project.id, experiment_id);
  if (current && isLive(current)) {
    const made = await store.calls.claim(call, { id: 'reuse', sandbox_uid: current.id });
    return { uid: made.sandbox_uid, reused: made.id !== made.sandbox_uid };
  }

  const search = searchOf(wanted);
  const choices = await chooseOffers(context, search);
  if ('status' in choices) return choices;
  let refusal: unknown;
  for (const { offer, account } of choices) {
    const draft = draftOf(context, wanted, offer, search);
    const waits = !offer.available && !!wanted.wait_for_capacity_seconds;
    try {
      return await store.admission.request({
        call,
        publicKey: wanted.public_key,
        accountId: account.id,
        reuse: !additional,
        backstop: backstopOf(offer.provider, settings),
        retain: wanted.retain,
        waits,
        draft: waits ? { ...draft, tries: { orders: 0, missed: [], tried: [] } } : draft,
      });
    } catch (error) {
      // One cloud's own limit need not rule out the next.
      if (!(error instanceof Refusal) || !error.code.endsWith('_limit')) throw error;
      refusal ??= error;
    }
  }
  throw refusal;
}

const searchOf = (wanted: Wishes): Search => ({
  filters: Object.fromEntries(
    FILTER_NAMES.flatMap((filter) => (wanted[filter] === undefined ? [] : [[filter, wanted[filter]]])),
  ),
  instance_type: wanted.instance_type,
  max_price_usd_per_hour: wanted.max_price_usd_per_hour,
  select: wanted.select !== undefined,
  until: Date.now() + (wanted.wait_for_capacity_seconds ?? 0) * 1000,
});

function draftOf({ project, keys }: Context, wanted: Wishes, offer: Offer, search: Search): LeaseState {
  const { experiment_id, time_limit = DEFAULT_TIME_LIMIT } = wanted;
  // Without `select`, only other regions of the same offer are tried.
  const further = search.select ? search : { ...search, filters: { ...search.filters, provider: offer.provider } };
  const plan: Plan = {
    search: search.select || wanted.wait_for_capacity_seconds ? further : undefined,
    auto_extend_seconds: wanted.auto_extend ? Math.min(time_limit, LONGEST_STEP_SECONDS) : undefined,
    idle_timeout_seconds: wanted.idle_timeout_seconds || undefined,
  };
  const sandbox_uid = newId('sbx');
  return {
    sandbox_uid,
    project_id: project.id,
    revision: 0,
    status: 'provisioning',
    phase: 'ordering',
    detail: null,
    end_reason: null,
    experiments: experiment_id === undefined ? [] : [experiment_id],
    offer,
    order: { name: keys.machineName(sandbox_uid), id: null, outcome: 'unsent', lag_until: 0 },
    free: false,
    time_limit,
    requested_at: 0,
    ordered_at: null,
    updated_at: 0,
    expires_at: null,
    backstop_at: null,
    ending_at: null,
    hurry_at: null,
    terminated_at: null,
    write_off_asked: false,
    written_off: false,
    reachable: null,
    gpus_seen: null,
    workdir: null,
    checklist: null,
    plan,
  };
}

function reuseHint({ state }: Lease, wanted: Wishes): string {
  const { instance_type } = wanted;
  const ignored = [
    ...(instance_type !== undefined && !sameName(state.offer.instance_type, instance_type) ? ['instance_type'] : []),
    ...FILTER_NAMES.filter((filter) => !matches(state.offer, { [filter]: wanted[filter] })),
    ...(
      ['time_limit', 'select', 'max_price_usd_per_hour', 'auto_extend', 'idle_timeout_seconds', 'retain'] as const
    ).filter((field) => wanted[field]),
  ];
  const note = ignored.length
    ? ` Not applied: ${ignored.join(', ')}. Use sandbox.extend for more time, or additional for another machine.`
    : '';
  return `The experiment's live machine was reused.${note}`;
}
