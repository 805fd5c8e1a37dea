import { z } from 'zod';
import { HTTP_STATUS } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import type { Schema } from '../../contract/loose-input';
import { outputSchema, PUBLISHED, type PublishedTool } from '../dispatch/schemas';
import { underscored } from '../dispatch/tool';
import { VERSION } from '../version';
import { HashQuestion } from './file-routes';
import { Readiness } from './readiness';

type Status = (typeof HTTP_STATUS)[keyof typeof HTTP_STATUS];

const AnyObject = z.record(z.string(), z.unknown());
const ErrorReply = z.object({
  error: z.object({ code: z.enum(Object.keys(HTTP_STATUS)), message: z.string(), details: AnyObject }),
});
const ToolList = z.object({
  tools: z.array(
    z.object({
      name: z.string(),
      description: z.string(),
      access: z.enum(['agent', 'admin']),
      effect: z.enum(['reads', 'writes', 'destroys']),
      input_schema: AnyObject,
      output_schema: AnyObject,
    }),
  ),
});
const Uploaded = z.object({
  id: z.string(),
  status: z.string(),
  sha256: z.string().nullable(),
  size_bytes: z.number().nullable(),
});
const StoredHashes = z.object({ stored: z.array(z.string()) });
const JsonRpc = z.union([AnyObject, z.array(AnyObject)]);

const STATUSES = [...new Set(Object.values(HTTP_STATUS))];
const TEXT = { 'text/plain': { schema: { type: 'string' } } };
const BYTES = { 'application/octet-stream': {} };

const jsonContent = ({ $schema: _, ...schema }: Schema): object => ({ 'application/json': { schema } });
const jsonResponse = (description: string, type: z.ZodType): object => ({
  description,
  content: jsonContent(outputSchema(type)),
});
const errorResponses = (...statuses: Status[]): object =>
  Object.fromEntries(statuses.map((status) => [status, { $ref: `#/components/responses/Error${status}` }]));

function errorResponse(status: Status): object {
  const codes = Object.entries(HTTP_STATUS)
    .filter(([, codeStatus]) => codeStatus === status)
    .map(([code]) => code);
  return { description: codes.join(', '), content: jsonContent({ $ref: '#/components/schemas/Error' }) };
}

const signedUrl = (...names: string[]): object => ({
  security: [],
  parameters: [...names, 'signature'].map((name) => ({ name, in: 'path', required: true, schema: { type: 'string' } })),
});

const toolOperation = ({ name, description, access, input_schema, output_schema }: PublishedTool): object => ({
  operationId: underscored(name),
  summary: name,
  description,
  tags: [access],
  ...(access === 'admin' && { security: [{ adminKey: [] }] }),
  requestBody: { required: !!input_schema.required?.length, content: jsonContent(input_schema) },
  responses: {
    200: { description: 'The reply.', content: jsonContent(output_schema) },
    ...errorResponses(...STATUSES),
  },
});

const serviceOperation = (operationId: string, summary: string, responses: object, more: object = {}): object => ({
  operationId,
  summary,
  tags: ['service'],
  ...more,
  responses,
});

const KEYLESS = { security: [] };

const otherRoutes = {
  '/v1/tools': {
    get: serviceOperation('list_tools', 'The tools that the key may call, with their schemas', {
      200: jsonResponse('The tools.', ToolList),
      ...errorResponses(401, 429, 503),
    }),
  },
  '/mcp': {
    post: serviceOperation(
      'mcp',
      'The same tools over MCP, as stateless streamable HTTP',
      {
        200: jsonResponse('A JSON-RPC response. A refusal is a tool result with isError.', JsonRpc),
        202: { description: 'A notification was accepted.' },
        400: jsonResponse('A JSON-RPC error: the body is not a message.', AnyObject),
        ...errorResponses(401, 403, 413, 503),
      },
      { requestBody: { required: true, content: jsonContent(outputSchema(JsonRpc)) } },
    ),
  },
  '/wait/{uid}/{label}/{signature}': {
    get: serviceOperation(
      'wait',
      "A job's wait_url",
      {
        200: { description: 'Lines that start with #, then one that starts with MERV_RUNS_WAIT.', content: TEXT },
        410: { description: 'MERV_RUNS_WAIT no_such_run', content: TEXT },
        ...errorResponses(429, 503),
      },
      signedUrl('uid', 'label'),
    ),
  },
  '/download/{id}/{until}/{signature}': {
    get: serviceOperation(
      'download',
      "A file's download_url",
      { 200: { description: 'The file.', content: BYTES }, ...errorResponses(403, 404, 503) },
      signedUrl('id', 'until'),
    ),
  },
  '/upload/{id}/{until}/{signature}': {
    put: serviceOperation(
      'upload',
      'The single-use URL of an upload',
      { 200: jsonResponse('It is stored.', Uploaded), ...errorResponses(400, 403, 404, 413, 503) },
      { ...signedUrl('id', 'until'), requestBody: { required: true, content: BYTES } },
    ),
    post: serviceOperation(
      'stored_hashes',
      'Which contents the project has, so that an uploaded tar can leave them out',
      { 200: jsonResponse('Those of the hashes.', StoredHashes), ...errorResponses(400, 403, 404, 413, 503) },
      {
        ...signedUrl('id', 'until'),
        requestBody: { required: true, content: jsonContent(outputSchema(HashQuestion)) },
      },
    ),
  },
  '/healthz': {
    get: serviceOperation(
      'healthz',
      'Whether the process is up',
      { 200: jsonResponse('It is.', z.object({ ok: z.boolean() })) },
      KEYLESS,
    ),
  },
  '/readyz': {
    get: serviceOperation(
      'readyz',
      'Whether Temporal, the store and a worker answer',
      { 200: jsonResponse('All do.', Readiness), 503: jsonResponse('Some part does not.', Readiness) },
      KEYLESS,
    ),
  },
  '/metrics': {
    get: serviceOperation(
      'metrics',
      'Prometheus metrics',
      { 200: { description: 'The metrics.', content: TEXT }, ...errorResponses(401, 403, 503) },
      { security: [{ adminKey: [] }] },
    ),
  },
  '/openapi.json': {
    get: serviceOperation('openapi', 'This document', { 200: jsonResponse('OpenAPI 3.1.', AnyObject) }, KEYLESS),
  },
};

/** Every route but the console's, which serves pages. */
export function openApiDocument(base: string): object {
  const { $schema: _, ...error } = outputSchema(ErrorReply);
  return {
    openapi: '3.1.0',
    info: {
      title: 'merv-sandboxes',
      version: VERSION,
      description: `SSH machines and durable jobs for AI research agents. Times are ISO 8601 in UTC, durations are seconds, memory is MiB and money is USD. A wait lasts at most ${LIMITS.waitSeconds} s.`,
    },
    servers: [{ url: base }],
    security: [{ agentKey: [] }, { adminKey: [] }],
    tags: [
      { name: 'agent', description: "Tools for a project's agents." },
      { name: 'admin', description: 'Tools for the operator.' },
      { name: 'service', description: 'MCP, signed URLs and health.' },
    ],
    paths: {
      ...Object.fromEntries(PUBLISHED.map((tool) => [`/v1/tools/${tool.name}`, { post: toolOperation(tool) }])),
      ...otherRoutes,
    },
    components: {
      securitySchemes: {
        agentKey: { type: 'http', scheme: 'bearer', description: 'Belongs to one project.' },
        adminKey: { type: 'http', scheme: 'bearer', description: 'May call every tool, and names the project_id.' },
      },
      schemas: { Error: error },
      responses: Object.fromEntries(STATUSES.map((status) => [`Error${status}`, errorResponse(status)])),
    },
  };
}
