import pLimit from 'p-limit';
import { z } from 'zod';
import { invalid, Refusal } from '../../contract/errors';
import { isCopy } from '../../contract/job';
import { isLive, Snapshot } from '../../contract/lease';
import type { Lease } from '../../store/leases';
import { checklistUpdate, releaseUpdate } from '../../workflows/messages';
import { actingExperiment, adopt, machinesOf, refresh, type Target } from '../target';
import { adminTool, agentTool, type Context } from '../tool';
import { Checklist, checklistOf } from '../views/checklist';
import { endingAdvice, snapshotOf } from '../views/lease';
import { advice, hintOf, id, target } from './fields';

const Ending = z.object({
  status: z.enum(['cleanup_pending', 'terminated']),
  released: z.boolean(),
  sandboxes: z.array(Snapshot),
  ...advice,
});

const Reply = Ending.partial({ sandboxes: true }).extend({
  status: z.enum(['confirmation_required', 'detached', ...Ending.shape.status.options]),
  detached: z.array(z.string()).optional(),
  pending_release: z.array(Snapshot).optional(),
  checklist: z.array(Checklist).optional(),
});
type Reply = z.infer<typeof Reply>;

export const release = agentTool({
  name: 'sandbox.release',
  summary: 'Give a machine back, destroying its files. The first call only shows a checklist; confirm with a second.',
  effect: 'destroys',
  input: { ...target, confirm_retained: z.boolean().default(false).describe('I have kept all that I need.') },
  output: Reply,
  async run({ confirm_retained, ...named }, context): Promise<Reply> {
    const { sandbox_uid, experiment_id } = named;
    if (await wasDetached(context, named))
      return { status: 'detached', released: false, sandboxes: [], detached: [sandbox_uid as string] };
    const stored = await machinesOf(context, named);
    if (stored.length === 0)
      throw new Refusal('not_found', 'That experiment has no machine to release. sandbox.list shows those that exist.');
    const leases = await Promise.all(stored.map((lease) => refresh(context, lease)));
    const live = leases.filter(isLive);
    const unchecked = await Promise.all(live.map((lease) => needsChecklist(context, lease, experiment_id)));
    if (live.length > 0 && (!confirm_retained || unchecked.includes(true))) return askToConfirm(context, live, named);

    const results = await Promise.all(leases.map((lease) => confirm(context, lease, experiment_id)));
    const having = (verdict: string): Lease[] =>
      results.filter((result) => result.verdict === verdict).map(({ lease }) => lease);
    const [ending, detached] = [having('ending'), having('detached').map((lease) => lease.id)];
    if (having('needs_checklist').length > 0) {
      return {
        ...(await askToConfirm(context, having('needs_checklist'), named)),
        sandboxes: ending.map(snapshotOf),
        detached,
      };
    }
    if (ending.length === 0) {
      return {
        status: 'detached',
        released: false,
        sandboxes: [],
        detached,
        hint: 'Another experiment still uses the machine, so it goes on.',
      };
    }
    const reply = endingOf(ending);
    return { ...reply, released: reply.released && detached.length === 0, detached };
  },
});

/** So that a release which only detached can be repeated. */
async function wasDetached({ store, project }: Context, { sandbox_uid, experiment_id }: Target): Promise<boolean> {
  if (sandbox_uid === undefined || experiment_id === undefined) return false;
  const attachment = await store.leases.attachment(sandbox_uid, experiment_id);
  return attachment?.project_id === project.id && attachment.active === 0;
}

const onlyDetaches = ({ state }: Lease, experiment: string | undefined): boolean =>
  experiment !== undefined && state.experiments.some((other) => other !== experiment);

/** Asked of every machine before any is ended. Each workflow judges again, and has the last word. */
async function needsChecklist(context: Context, lease: Lease, experiment: string | undefined): Promise<boolean> {
  const { status, checklist } = lease.state;
  if (status !== 'running' || onlyDetaches(lease, experiment)) return false;
  return (
    checklist === null ||
    (await context.workflows.openJobs(lease)).some((job) => !isCopy(job) && !checklist.includes(job.id))
  );
}

async function askToConfirm(context: Context, leases: Lease[], named: Target): Promise<Reply> {
  const ends = (lease: Lease): boolean => !onlyDetaches(lease, named.experiment_id);
  const checklist = await Promise.all(
    leases.map(async (lease) => {
      const shown = await checklistOf(context, lease, actingExperiment(lease, named));
      const running_jobs = shown.running_jobs.map(({ job_id }) => job_id);
      if (lease.status === 'running' && ends(lease))
        await adopt(context, lease, await context.workflows.update(lease.id, checklistUpdate, { running_jobs }));
      return shown;
    }),
  );
  const shared = leases.filter((lease) => !ends(lease)).map((lease) => lease.id);
  const ending = checklist.filter(({ sandbox_uid }) => !shared.includes(sandbox_uid));
  const jobs = ending.some(({ running_jobs }) => running_jobs.length > 0) ? 'stops the running jobs and ' : '';
  return {
    status: 'confirmation_required',
    released: false,
    pending_release: leases.map(snapshotOf),
    checklist,
    hint: hintOf(
      'Nothing was released yet.',
      ending.length > 0 &&
        `The next call ${jobs}destroys the workspace: first keep what you need with sandbox.pull_outputs or storage.submit.`,
      shared.length > 0 &&
        `Another experiment uses ${shared.join(', ')}, so yours will only be detached. Its jobs, files and cost go on.`,
    ),
    next: { tool: 'sandbox.release', arguments: { ...named, confirm_retained: true } },
  };
}

async function confirm(
  context: Context,
  lease: Lease,
  experiment: string | undefined,
): Promise<{ verdict: string; lease: Lease }> {
  const answer = isLive(lease)
    ? await unlessTerminated(context.workflows.update(lease.id, releaseUpdate, { experiment }))
    : undefined;
  if (!answer) return { verdict: 'ending', lease: await context.store.leases.get(lease.id) };
  return { verdict: answer.verdict, lease: await adopt(context, lease, answer.state) };
}

/** A lease that ends while it is asked to has done what was wanted. */
const unlessTerminated = <T>(update: Promise<T>): Promise<T | undefined> =>
  update.catch((error: unknown) => {
    if (error instanceof Refusal && error.code === 'not_running') return undefined;
    throw error;
  });

function endingOf(leases: Lease[]): z.infer<typeof Ending> {
  const pending = leases.find(({ status }) => status !== 'terminated');
  const sandboxes = leases.map(snapshotOf);
  return {
    status: pending ? 'cleanup_pending' : 'terminated',
    released: !pending,
    sandboxes,
    ...(pending && endingAdvice(pending)),
  };
}

export const terminate = adminTool({
  name: 'sandbox.terminate',
  summary: "End one machine, or all of a project's, at once and with no checklist.",
  effect: 'destroys',
  input: {
    sandbox_uid: id.optional(),
    all: z.boolean().default(false),
    write_off: z
      .boolean()
      .default(false)
      .describe("Close one machine's books although its cloud cannot confirm the deletion."),
  },
  output: Ending,
  async run({ sandbox_uid, all, write_off }, context) {
    const { store, workflows, project } = context;
    if (all === (sandbox_uid !== undefined)) throw invalid('sandbox_uid', 'give either it or all: true.');
    if (all && write_off)
      throw invalid('write_off', 'it takes one sandbox_uid, since a machine that is written off may still bill.');
    const leases = sandbox_uid
      ? [await store.leases.get(sandbox_uid, project.id)]
      : await store.leases.notTerminated(project.id);
    const end = async (lease: Lease): Promise<Lease> => {
      const state =
        lease.status === 'terminated' ? undefined : await unlessTerminated(workflows.terminate(lease.id, write_off));
      return state ? adopt(context, lease, state) : store.leases.get(lease.id);
    };
    const limit = pLimit(16);
    return endingOf(await Promise.all(leases.map((lease) => limit(end, lease))));
  },
});
