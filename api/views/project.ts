import { z } from 'zod';
import { ProjectRules } from '../../contract/project';
import { iso } from '../../contract/time';
import type { ProjectDetails } from '../../operations/projects/projects';
import type { ApiKey } from '../../store/records/projects';

export const ProjectReply = ProjectRules.extend({
  project_id: z.string(),
  name: z.string(),
  created_at: z.string(),
  webhook_url: z.string().nullable(),
});

export const toProjectReply = (project: ProjectDetails): z.infer<typeof ProjectReply> => ({
  project_id: project.id,
  name: project.name,
  ...project.rules,
  webhook_url: project.webhookUrl ?? null,
  created_at: iso(project.created_at),
});

export const KeyReply = z.object({
  key_id: z.string(),
  project_id: z.string(),
  name: z.string(),
  created_at: z.string(),
  revoked_at: z.string().nullable(),
});

export const toKeyReply = (key: ApiKey): z.infer<typeof KeyReply> => ({
  key_id: key.id,
  project_id: key.project_id,
  name: key.name,
  created_at: iso(key.created_at),
  revoked_at: iso(key.revoked_at),
});
