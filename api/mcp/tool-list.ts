import type { Tool as McpTool } from '@modelcontextprotocol/server';
import { inputSchema } from '../../contract/input';
import type { Schema } from '../../contract/loose-input';
import { type Tool, underscored } from '../dispatch/tool';
import { tools } from '../tools';
import { respell } from './spelling';

/** The list is in a model's context at every turn. These keywords teach it little, and a refusal explains them. */
const OMITTED_KEYWORDS = [
  '$schema',
  'additionalProperties',
  'propertyNames',
  'pattern',
  'minLength',
  'maxLength',
  'maxItems',
  'maximum',
] as const;

const OBVIOUS_DEFAULTS = ['false', '{}', '[]'];

/** The tools as MCP lists them to each kind of key. */
export const MCP_TOOLS = {
  agent: tools.filter(({ access }) => access === 'agent').map((tool) => toMcpTool(tool, 'agent')),
  admin: tools.map((tool) => toMcpTool(tool, 'admin')),
};

function toMcpTool({ name, summary, effect, input, inProject }: Tool, listedFor: Tool['access']): McpTool {
  const schema = shortenSchema(inputSchema(input));
  const needsProjectId = listedFor === 'admin' && inProject;
  if (!needsProjectId) delete schema.properties?.project_id;
  return {
    name: underscored(name),
    description: respell(summary),
    inputSchema: schema as McpTool['inputSchema'],
    annotations: effect === 'reads' ? { readOnlyHint: true } : { destructiveHint: effect === 'destroys' },
  };
}

function shortenSchema(schema: Schema): Schema {
  const { description, properties, items, anyOf, minimum } = schema;
  const short: Schema = { ...schema };
  for (const keyword of OMITTED_KEYWORDS) delete short[keyword];
  const hasObviousMinimum = minimum !== undefined && minimum <= 1;
  if (hasObviousMinimum) delete short.minimum;
  if (OBVIOUS_DEFAULTS.includes(JSON.stringify(schema.default))) delete short.default;
  if (description) short.description = respell(description);
  if (properties) {
    const entries = Object.entries(properties).map(([name, field]) => [name, shortenSchema(field as Schema)]);
    short.properties = Object.fromEntries(entries);
  }
  if (items) short.items = shortenSchema(items as Schema);
  if (anyOf) short.anyOf = anyOf.map(shortenSchema);
  // For a map such as `env`, this keyword gives the type of its values, which is worth keeping.
  const mapValues = schema.additionalProperties as Schema | undefined;
  if (mapValues?.type) short.additionalProperties = shortenSchema(mapValues);
  return short;
}
