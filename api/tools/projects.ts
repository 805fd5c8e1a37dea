import { z } from 'zod';
import { ProjectRules } from '../../contract/project';
import { adminTool, serviceTool } from '../dispatch/tool';
import { advice, joinHints } from '../views/advice';
import { KeyReply, ProjectReply, toKeyReply, toProjectReply } from '../views/project';
import { id, name, nextPage, paging } from './fields';

const SHOWN_ONCE = 'Keep api_key now: it is shown only once.';

const warnOfNamesakes = ([oldest]: string[]): string | undefined =>
  oldest &&
  `The project ${oldest} has this name too. Rename one with project.update, or tell them apart by project_id.`;

export const projectCreate = serviceTool({
  name: 'project.create',
  summary: 'Make a project and its first agent key.',
  effect: 'writes',
  input: { name },
  output: ProjectReply.extend({ api_key: z.string(), key_id: z.string(), ...advice }),
  async run({ name }, { operations }) {
    const { project, firstKey, namesakes } = await operations.createProject(name);
    return {
      ...toProjectReply(project),
      api_key: firstKey.secret,
      key_id: firstKey.id,
      hint: joinHints(SHOWN_ONCE, 'Then enable a provider with provider.configure.', warnOfNamesakes(namesakes)),
    };
  },
});

export const projectList = serviceTool({
  name: 'project.list',
  summary: 'The projects and their limits, newest first.',
  effect: 'reads',
  input: paging,
  output: z.object({ projects: z.array(ProjectReply), next_page: nextPage }),
  async run(page, { operations }) {
    const { items, next_page } = await operations.listProjects(page);
    return { projects: items.map(toProjectReply), next_page };
  },
});

const { require_approval, paused, max_save_seconds, backstop_seconds, rescue_mib, ...limits } = ProjectRules.shape;
const LimitName = z.object(limits).keyof();
/** Null is absent here, as everywhere: only `clear` removes a limit. */
const settable = <T extends z.ZodType>(limit: z.ZodNullable<T>): z.ZodOptional<T> =>
  limit
    .unwrap()
    .optional()
    .describe(limit.description ?? 'USD.');

export const projectUpdate = adminTool({
  name: 'project.update',
  summary: "Change a project's rules and limits. Lowering a limit ends no lease.",
  effect: 'writes',
  input: {
    name: name.optional(),
    require_approval: require_approval.optional(),
    paused: paused.optional(),
    max_lifetime_seconds: settable(limits.max_lifetime_seconds),
    max_sandboxes: settable(limits.max_sandboxes),
    daily_limit_usd: settable(limits.daily_limit_usd),
    monthly_limit_usd: settable(limits.monthly_limit_usd),
    experiment_limit_usd: settable(limits.experiment_limit_usd),
    max_price_usd_per_hour: settable(limits.max_price_usd_per_hour),
    max_save_seconds: max_save_seconds.optional(),
    backstop_seconds: backstop_seconds.optional(),
    rescue_mib: rescue_mib.optional(),
    webhook_url: z
      .url({ protocol: /^https?$/, error: 'give an http or https URL.' })
      .max(2000)
      .refine((url) => !/^\w+:\/\/[^/]*@/.test(url), 'it may not hold a user or password.')
      .optional(),
    webhook_secret: z
      .string()
      .trim()
      .regex(
        /^(whsec_)?(?=.{16,256}$)([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$/,
        'give whsec_ and 16 or more characters of base64, or leave it out to have one made.',
      )
      .optional(),
    clear: z
      .array(z.enum([...LimitName.options, 'webhook_url', 'webhook_secret']))
      .default([])
      .describe('What to remove.'),
  },
  output: ProjectReply.extend({
    webhook_secret: z.string().optional().describe('Only when the service has just made it.'),
    ...advice,
  }),
  async run(input, { operations, noteChanges }) {
    const { project, generatedWebhookSecret, changed, namesakes } = await operations.updateProject(input);
    noteChanges(changed);
    return {
      ...toProjectReply(project),
      webhook_secret: generatedWebhookSecret,
      hint: joinHints(
        generatedWebhookSecret && 'Keep webhook_secret now: it is shown only once.',
        warnOfNamesakes(namesakes),
      ),
    };
  },
});

export const keyCreate = adminTool({
  name: 'key.create',
  summary: 'Make an agent key for a project.',
  effect: 'writes',
  input: { name: name.default('agent') },
  output: KeyReply.extend({ api_key: z.string(), ...advice }),
  async run({ name }, { operations }) {
    const key = await operations.createKey(name);
    return { ...toKeyReply(key), api_key: key.secret, hint: SHOWN_ONCE };
  },
});

export const keyList = adminTool({
  name: 'key.list',
  summary: "A project's keys, without their secrets.",
  effect: 'reads',
  input: paging,
  output: z.object({ keys: z.array(KeyReply), next_page: nextPage }),
  async run(page, { operations }) {
    const { items, next_page } = await operations.listKeys(page);
    return { keys: items.map(toKeyReply), next_page };
  },
});

export const keyRevoke = adminTool({
  name: 'key.revoke',
  summary: 'End a key at once. Certificates that it was given last for up to an hour.',
  effect: 'destroys',
  input: { key_id: id },
  output: KeyReply,
  run: async ({ key_id }, { operations }) => toKeyReply(await operations.revokeKey(key_id)),
});
