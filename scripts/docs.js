const { writeFileSync } = require('node:fs');
const { pythonTools } = require('./python-types');

// Writes docs/tools.md and the Python client's types from the tool table.

const HEAD = `# Tools

\`npm run docs\` writes this page from the tool table in \`api/tools\`. Do not edit it.

| Way in | How |
|---|---|
| HTTP | \`POST /v1/tools/<name>\` with \`Authorization: Bearer <key>\` and a JSON object. \`/openapi.json\` has the full schemas |
| MCP | \`POST /mcp\` with the same header, or \`merv-sandboxes mcp\` on standard input and output. Names are listed with underscores, and both spellings work |
| Shell | \`merv-sandboxes call sandbox.options '{"gpu": "h100"}'\` |
| TypeScript | \`new MervClient({ url, apiKey }).call('sandbox.options', { gpu: 'h100' })\`, imported from \`merv-sandboxes\` |
| Python | \`Client().sandbox_options(gpu="h100")\`, with [the Python client](python.md) |

An agent key belongs to one project. The admin key may call every tool, and adds \`project_id\`. Times are ISO 8601 in
UTC, durations are seconds, memory is MiB and money is USD. A reply that calls for another step has a \`hint\`, and
\`next\`, a ready-made call. An error is \`{"error": {"code", "message", "details"}}\`. [Limits](limits.md) has the sizes
and rates.`;

const EFFECTS = { reads: 'Reads only.', writes: 'Changes state.', destroys: 'Can destroy work or data.' };
const SECTIONS = { agent: "Agents' tools", admin: "Operators' tools" };

const code = (text) => `\`${text}\``;
const row = (cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|').replaceAll('\n', ' ')).join(' | ')} |`;
const table = (head, rows) => [row(head), `|${'---|'.repeat(head.length)}`, ...rows.map(row)].join('\n');

function describeType(schema) {
  if (schema.enum) return schema.enum.map(code).join(', ');
  if (schema.anyOf) return schema.anyOf.map(describeType).join(' or ');
  return schema.type === 'array' ? `list of ${describeType(schema.items)}` : [schema.type ?? 'any'].flat().join(' or ');
}

function describeInputs({ properties, required = [] }) {
  const rows = Object.entries(properties)
    .filter(([name]) => name !== 'project_id')
    .map(([name, field]) => {
      const fallback = 'default' in field ? code(JSON.stringify(field.default)) : '';
      return [
        code(name),
        describeType(field),
        required.includes(name) ? 'required' : fallback,
        field.description ?? '',
      ];
    });
  return rows.length ? table(['Input', 'Type', 'Default', 'Notes'], rows) : 'It takes no input.';
}

/** Names the reply's fields, and in brackets the fields of each. */
function describeReply({ properties }) {
  const fields = Object.entries(properties).map(([name, field]) => {
    const value = field.anyOf?.[0] ?? field;
    const inner = name === 'next' ? [] : Object.keys((value.items ?? value).properties ?? {});
    return code(value.type === 'array' ? `${name}[]` : name) + (inner.length ? ` (${inner.join(', ')})` : '');
  });
  return `Reply: ${fields.join(', ')}.`;
}

function errorTable(statusByCode) {
  const statuses = new Set(Object.values(statusByCode));
  const rows = [...statuses].map((status) => {
    const codes = Object.keys(statusByCode).filter((name) => statusByCode[name] === status);
    return [String(status), codes.map(code).join(', ')];
  });
  return table(['HTTP', 'Error codes'], rows);
}

function describeTool({ name, description, effect, input_schema, output_schema }) {
  return [
    `### ${name}`,
    `${description} *${EFFECTS[effect]}*`,
    describeInputs(input_schema),
    describeReply(output_schema),
  ];
}

function toolReference(tools, statusByCode) {
  const paragraphs = [HEAD, errorTable(statusByCode)];
  for (const [access, title] of Object.entries(SECTIONS)) {
    const sectionTools = tools.filter((tool) => tool.access === access);
    const links = sectionTools.map(({ name }) => `[${name}](#${name.replace('.', '')})`);
    paragraphs.push(`## ${title}`, links.join(', '), ...sectionTools.flatMap(describeTool));
  }
  return `${paragraphs.join('\n\n')}\n`;
}

module.exports = { toolReference };

if (require.main === module) {
  const { PUBLISHED } = require('../dist/api/dispatch/schemas');
  const { HTTP_STATUS } = require('../dist/contract/errors');
  writeFileSync(`${__dirname}/../docs/tools.md`, toolReference(PUBLISHED, HTTP_STATUS));
  writeFileSync(`${__dirname}/../clients/python/merv_sandboxes/tools.py`, pythonTools(PUBLISHED));
}
