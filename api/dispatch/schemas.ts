import { z } from 'zod';
import { inputSchema } from '../../contract/input';
import type { Schema } from '../../contract/loose-input';
import { tools } from '../tools';
import type { Tool } from './tool';

/** Replies may gain fields, so a client that is generated from this must not refuse any. */
export const outputSchema = (type: z.ZodType): Schema =>
  z.toJSONSchema(type, {
    override({ jsonSchema }) {
      if (jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
    },
  });

export interface PublishedTool extends Pick<Tool, 'name' | 'access' | 'effect'> {
  description: string;
  input_schema: Schema;
  output_schema: Schema;
}

/** The tool table as `GET /v1/tools`, the OpenAPI document and the reference show it. */
export const PUBLISHED: PublishedTool[] = tools.map(({ name, summary, access, effect, input, output }) => ({
  name,
  description: summary,
  access,
  effect,
  input_schema: inputSchema(input),
  output_schema: outputSchema(output),
}));
