import { randomBytes } from 'node:crypto';
import { type Change, listChanges, secretChange } from '../../contract/change';
import { invalid } from '../../contract/errors';
import type { ProjectRules } from '../../contract/project';
import type { Page, PageRequest } from '../../store/db/page';
import type { Project } from '../../store/records/projects';
import type { Webhook } from '../../store/records/secrets';
import type { ProjectContext, ServiceContext } from '../context';
import { reviewBackstops } from '../leases/review-backstops';
import type { NewKey } from './keys';

const WEBHOOK_SECRET_BYTES = 32;

export interface ProjectDetails extends Project {
  webhookUrl?: string;
}

type LimitName = Exclude<
  keyof ProjectRules,
  'require_approval' | 'paused' | 'max_save_seconds' | 'backstop_seconds' | 'rescue_mib'
>;

export interface UpdateProjectRequest extends Partial<ProjectRules> {
  name?: string;
  webhook_url?: string;
  webhook_secret?: string;
  clear: (LimitName | 'webhook_url' | 'webhook_secret')[];
}

export interface UpdatedProject {
  project: ProjectDetails;
  /** Set if the webhook needed a secret and the request gave none. */
  generatedWebhookSecret?: string;
  changed: Change[];
  /** The other projects that have the name which the request gave. */
  namesakes: string[];
}

/** A name that is taken is accepted, since a program may give all its projects one name. The id tells them apart. */
export async function createProject(
  { store }: ServiceContext,
  name: string,
): Promise<{ project: ProjectDetails; firstKey: NewKey; namesakes: string[] }> {
  const project = await store.projects.create(name);
  const namesakes = await store.projects.listNamesakes(project);
  return { project, namesakes, firstKey: await store.projects.createKey(project.id, 'first') };
}

export async function listProjects({ store }: ServiceContext, page: PageRequest): Promise<Page<ProjectDetails>> {
  const { items, next_page } = await store.projects.list(page);
  const addWebhookUrl = async (project: Project): Promise<ProjectDetails> => {
    const webhook = await store.secrets.webhook(project.id);
    return { ...project, webhookUrl: webhook?.url };
  };
  return { items: await Promise.all(items.map(addWebhookUrl)), next_page };
}

export async function updateProject(context: ProjectContext, request: UpdateProjectRequest): Promise<UpdatedProject> {
  const { clear, webhook_url, webhook_secret, ...changes } = request;
  const setAndCleared = clear.find((setting) => request[setting] !== undefined);
  if (setAndCleared) throw invalid(setAndCleared, 'it is both set and cleared. Do one.');
  const { webhook, generatedSecret } = await updateWebhook(context, request);
  for (const setting of clear) {
    if (setting !== 'webhook_url' && setting !== 'webhook_secret') changes[setting] = null;
  }
  const project = await context.store.projects.update(context.project.id, changes);
  if (request.require_approval === false) await context.store.experiments.approvePlanned(project.id);
  await reviewBackstops(context);
  return {
    project: { ...project, webhookUrl: webhook?.url },
    generatedWebhookSecret: generatedSecret,
    changed: [...listChanges(toSettings(context.project), toSettings(project)), ...listWebhookChanges(request)],
    namesakes: request.name ? await context.store.projects.listNamesakes(project) : [],
  };
}

const toSettings = ({ name, rules }: Project): Record<string, unknown> => ({ name, ...rules });

/** A webhook's URL often holds a token, so it counts as a secret. */
function listWebhookChanges({ clear, webhook_url, webhook_secret }: UpdateProjectRequest): Change[] {
  if (clear.includes('webhook_url')) return [secretChange('webhook_url', 'removed')];
  const changes: Change[] = [];
  if (webhook_url) changes.push(secretChange('webhook_url', 'set'));
  if (webhook_secret || clear.includes('webhook_secret')) changes.push(secretChange('webhook_secret', 'set'));
  return changes;
}

/** Clearing the URL removes the webhook. Clearing only the secret replaces it with a new one. */
async function updateWebhook(
  { store, project }: ProjectContext,
  { clear, webhook_url, webhook_secret }: UpdateProjectRequest,
): Promise<{ webhook?: Webhook; generatedSecret?: string }> {
  const clearsUrl = clear.includes('webhook_url');
  const clearsSecret = clear.includes('webhook_secret');
  const old = clearsUrl ? undefined : await store.secrets.webhook(project.id);
  const changesWebhook = webhook_url || webhook_secret || clearsUrl || clearsSecret;
  if (!changesWebhook) return { webhook: old };

  const url = webhook_url ?? old?.url;
  if (!url) {
    if (webhook_secret) throw invalid('webhook_secret', 'it needs a webhook_url.');
    await store.secrets.setWebhook(project.id, null);
    return {};
  }
  const knownSecret = webhook_secret ?? (clearsSecret ? undefined : old?.secret);
  const webhook = { url, secret: knownSecret ?? `whsec_${randomBytes(WEBHOOK_SECRET_BYTES).toString('base64')}` };
  await store.secrets.setWebhook(project.id, webhook);
  return { webhook, generatedSecret: knownSecret ? undefined : webhook.secret };
}
