import type { Context } from 'hono';
import { Refusal } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import type { ProjectContext } from '../../operations/context';
import { callTool } from '../dispatch';
import { ADMIN } from '../dispatch/auth';
import type { Services } from '../services';
import type { tools } from '../tools';
import type { Session } from './session';

export interface Env {
  Variables: { services: Services; root: string; session?: Session };
}
export type ConsoleContext = Context<Env>;

type AnyTool = (typeof tools)[number];
export type ReplyOf<Name extends AnyTool['name']> = NonNullable<Extract<AnyTool, { name: Name }>['types']>['output'];
type ListedProject = ReplyOf<'project.list'>['projects'][number];
/** Pages show the `label`, which is the name, with the id if another project has that name too. */
export type Project = ListedProject & { label: string };

/** What a form is answered with. The page then shows the message and brings itself up to date. */
export interface FormReply {
  message?: string;
  /** A page to go to. */
  location?: string;
  /** Nothing was saved, so what was typed stays in the form. */
  keepsInput?: boolean;
  /** A new key or secret, to be shown once. */
  once?: { name: string; value: string };
}

export const formReply = (c: ConsoleContext, outcome: FormReply): Response => c.json(outcome);

/** Calls a tool as the operator. The console makes every change this way, so the tools' rules and audit log apply. */
export function call<Name extends AnyTool['name']>(
  c: ConsoleContext,
  name: Name,
  input: object = {},
): Promise<ReplyOf<Name>> {
  // As over HTTP, a field that is undefined must not arrive at all, or it would overwrite the stored value.
  const asSent: unknown = JSON.parse(JSON.stringify(input));
  return callTool(c.var.services, ADMIN, name, asSent, c.req.raw.signal) as Promise<ReplyOf<Name>>;
}

export type FormValues = Record<string, string | undefined>;

export const readForm = async (c: ConsoleContext): Promise<FormValues> =>
  Object.fromEntries(new URLSearchParams(await c.req.text()));

export const isBlank = (value: string | undefined): boolean => !value?.trim();

/** Takes `$1,200.50` as people type it. Anything else is passed on, for the tool to judge. */
export function cleanAmount(typed: string | undefined): string | undefined {
  const dollarSign = /^\s*\$\s*/;
  // Only a comma that groups thousands goes, so that `1,5` is refused and not read as 15.
  const thousandsComma = /(?<=^\s*[1-9]\d{0,2}(,\d{3})*),(?=\d{3}(?!\d))/g;
  return typed?.replace(dollarSign, '').replace(thousandsComma, '');
}

async function listProjectsFrom(c: ConsoleContext, page?: string): Promise<ListedProject[]> {
  const { projects, next_page } = await call(c, 'project.list', { limit: LIMITS.listLength, page });
  const older = next_page ? await listProjectsFrom(c, next_page) : [];
  return [...older, ...projects.reverse()];
}

/** Oldest first. */
export async function listAllProjects(c: ConsoleContext): Promise<Project[]> {
  const projects = await listProjectsFrom(c);
  const names = projects.map(({ name }) => name.toLowerCase());
  const isShared = (name: string): boolean => names.indexOf(name) !== names.lastIndexOf(name);
  return projects.map((project) => {
    const { name, project_id } = project;
    return { ...project, label: isShared(name.toLowerCase()) ? `${name} (${project_id})` : name };
  });
}

/** Gives the project that the URL names, or else the oldest, and all projects for the picker. */
export async function findChosenProject(c: ConsoleContext): Promise<{ project: Project; projects: Project[] }> {
  const projects = await listAllProjects(c);
  const named = c.req.param('project') ?? c.req.query('project');
  const project = named ? projects.find(({ project_id }) => project_id === named) : projects[0];
  if (project) return { project, projects };
  throw new Refusal(
    'not_found',
    named ? 'There is no such project.' : 'There is no project yet. Make one under Projects.',
  );
}

/** For the few operations that have no tool. The URL must name the project. */
export async function chosenProjectContext(c: ConsoleContext): Promise<ProjectContext> {
  const { services } = c.var;
  return { ...services, project: await services.store.projects.get(c.req.query('project') ?? '') };
}

/** A workflow's page in Temporal UI, if that is known. */
export function historyLink(c: ConsoleContext, workflowId: string): string | undefined {
  const { settings, workflows } = c.var.services;
  const namespace = encodeURIComponent(workflows.client.options.namespace);
  return settings.temporalUi && `${settings.temporalUi}/namespaces/${namespace}/workflows/${workflowId}`;
}
