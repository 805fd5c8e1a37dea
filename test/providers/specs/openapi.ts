import Ajv from 'ajv/dist/2020';
import addFormats from 'ajv-formats';

/** Compares recorded calls with an OpenAPI document. Each difference is one line of text. */
export class OpenApi {
  private readonly ajv = addFormats(new Ajv({ strict: false, allErrors: true, logger: false, validateSchema: false }));
  private readonly paths;
  private readonly basePath: string;

  constructor(document) {
    this.paths = inlineRefs(document.paths, document);
    this.basePath = new URL(document.servers[0].url).pathname.replace(/\/$/, '');
  }

  differences({ method, path, body, status, reply }): string[] {
    const url = new URL(path, 'http://127.0.0.1');
    const template = this.findTemplate(url.pathname);
    const operation = this.paths[template]?.[method.toLowerCase()];
    if (!operation) return [`${method} ${url.pathname}: not in the document`];

    const parameters = [...(this.paths[template].parameters ?? []), ...(operation.parameters ?? [])];
    const differences = this.checkQuery(parameters, url.searchParams);
    if (body || operation.requestBody?.required) {
      differences.push(...this.checkBody('request', operation.requestBody, body));
    }
    const response = operation.responses[status] ?? operation.responses.default;
    if (response) differences.push(...this.checkBody(`reply ${status}`, response, reply));
    else differences.push(`reply ${status} is not declared`);
    return differences.map((difference) => `${method} ${template}: ${difference}`);
  }

  /** The path in the document, such as `/instances/{id}`, that a call's path fits, with or without a last slash. */
  private findTemplate(pathname: string) {
    return Object.keys(this.paths).find((template) => {
      const pattern = template.replace(/{.+?}/g, '[^/]+');
      return new RegExp(`^${this.basePath}${pattern}/?$`).test(pathname);
    });
  }

  private checkQuery(parameters, sent: URLSearchParams): string[] {
    const declared = parameters.filter((parameter) => parameter.in === 'query');
    const schema = {
      properties: Object.fromEntries(declared.map(({ name, schema }) => [name, schema])),
      required: declared.filter(({ required }) => required).map(({ name }) => name),
    };
    const values = {};
    for (const [name, text] of sent) values[name] = parseQueryValue(text, schema.properties[name]?.type);
    return this.check('query', schema, values);
  }

  private checkBody(what, declared, text): string[] {
    const content = declared?.content ?? {};
    const schema = (content['application/json'] ?? content['application/problem+json'])?.schema;
    if (!schema) return text ? [`${what} has a body that is not declared`] : [];
    return text ? this.check(what, schema, JSON.parse(text)) : [`${what} has no body`];
  }

  private check(what, schema, value): string[] {
    const validate = this.ajv.compile(schema);
    const errors = validate(value) ? [] : validate.errors.map((error) => `${error.instancePath} ${error.message}`);
    return [...errors, ...findUndeclaredFields([schema], value, '')].map(
      (error) => `${what} ${error.trim().replace(/\/\d+\b/g, '/*')}`,
    );
  }
}

function parseQueryValue(text: string, type) {
  if (type === 'integer') return Number(text);
  return type === 'array' ? text.split(',') : text;
}

/** Puts every `$ref` in place, and turns what OpenAPI adds to JSON Schema into JSON Schema. */
function inlineRefs(node, document) {
  if (Array.isArray(node)) return node.map((each) => inlineRefs(each, document));
  if (!node || typeof node !== 'object') return node;
  if (node.$ref) {
    const [, ...steps] = node.$ref.split('/');
    const target = steps.reduce((at, step) => at[step], document);
    return inlineRefs(target, document);
  }
  const { nullable, ...schema } = Object.fromEntries(
    Object.entries(node).map(([key, value]) => [key, inlineRefs(value, document)]),
  );
  // Thunder's generator writes a body as "any object, or this one", which would pass only the wrong ones.
  if (schema.oneOf) schema.oneOf = schema.oneOf.filter((each) => JSON.stringify(each) !== '{"type":"object"}');
  return nullable ? { anyOf: [schema, { type: 'null' }] } : schema;
}

/** Schemas allow fields that they do not name, so validation alone would pass a misspelt one. */
function findUndeclaredFields(schemas, value, path): string[] {
  if (!value || typeof value !== 'object') return [];
  const all = schemas.filter(Boolean).flatMap(withSubschemas);
  // Where a document names no field at all, it has no spelling to hold us to.
  if (!all.some((each) => each.properties || each.additionalProperties || each.items)) return [];
  return Object.entries(value).flatMap(([key, inner]) => {
    const found = all.map((each) =>
      Array.isArray(value) ? each.items : (each.properties?.[key] ?? each.additionalProperties),
    );
    return found.some(Boolean)
      ? findUndeclaredFields(found, inner, `${path}/${key}`)
      : [`${path}/${key} is not declared`];
  });
}

/** A schema, and every schema that it combines at any depth. */
function withSubschemas(schema) {
  const combined = [schema.allOf, schema.anyOf, schema.oneOf].flat().filter(Boolean);
  return [schema, ...combined.flatMap(withSubschemas)];
}
