import { z } from 'zod';
import { inputSchema } from '../../contract/input';
import { iso } from '../../contract/time';
import type { ProviderStatus } from '../../operations/providers/read';

const Field = z.object({
  name: z.string(),
  type: z.string(),
  required: z.boolean(),
  description: z.string().nullable(),
  default: z.unknown(),
});

export const ProviderReply = z.object({
  provider: z.string(),
  configured: z.boolean(),
  enabled: z.boolean(),
  verified_at: z.string().nullable(),
  verify_error: z.string().nullable().describe('What the last verification found wrong.'),
  daily_limit_usd: z.number().nullable(),
  settings: z.record(z.string(), z.unknown()),
});

export const ProviderDescription = ProviderReply.extend({
  title: z.string(),
  has_backstop: z.boolean(),
  credential_fields: z.array(Field),
  setting_fields: z.array(Field),
});

export const toProviderReply = (status: ProviderStatus): z.infer<typeof ProviderReply> => ({
  provider: status.definition.name,
  configured: status.configured,
  enabled: status.enabled,
  verified_at: iso(status.verified_at),
  verify_error: status.verify_error,
  daily_limit_usd: status.daily_limit_usd,
  settings: status.settings,
});

export function describeProvider(status: ProviderStatus): z.infer<typeof ProviderDescription> {
  const { definition } = status;
  return {
    ...toProviderReply(status),
    title: definition.title,
    has_backstop: !!definition.backstop,
    credential_fields: describeFields(definition.credentials),
    setting_fields: describeFields(definition.settings),
  };
}

function describeFields(type: z.ZodType): z.infer<typeof Field>[] {
  const { properties = {}, required = [] } = inputSchema(type);
  return Object.entries(properties).map(([name, field]) => {
    const schema = typeof field === 'object' ? field : {};
    return {
      name,
      type: String(schema.type ?? 'string'),
      required: required.includes(name),
      description: schema.description ?? null,
      default: schema.default ?? null,
    };
  });
}
