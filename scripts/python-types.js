// Makes clients/python/merv_sandboxes/tools.py from the tool table: a method for each tool, and the types of its reply.

const HEAD = `# \`npm run docs\` writes this file from the tool table in api/tools. Do not edit it.
from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

if TYPE_CHECKING:
    from typing_extensions import NotRequired`;

const BASE_CLASS = `class Tools(ABC):
    """A method for each tool. An argument that is None is left out, and takes the service's default."""

    @abstractmethod
    def call(self, tool: str, arguments: Mapping[str, Any] | None = None) -> Any: ...`;

const SCALARS = { string: 'str', integer: 'int', number: 'float', boolean: 'bool', null: 'None' };
/** The keywords of Python that a field might be called. */
const KEYWORDS = [
  'and',
  'as',
  'class',
  'for',
  'from',
  'global',
  'if',
  'import',
  'in',
  'is',
  'not',
  'or',
  'return',
  'with',
];

const quote = JSON.stringify;
const toPascalCase = (name) => name.replace(/(?:^|[._])(\w)/g, (_, letter) => letter.toUpperCase());
const toParameter = (name) => (KEYWORDS.includes(name) ? `${name}_` : name);
const toLiteral = (value) => ({ true: 'True', false: 'False', null: 'None' })[quote(value)] ?? quote(value);
const toDocstring = (text) => `"""${text.replaceAll('\\', '\\\\').replaceAll('"', '\\"')}"""`;
const union = (types) => [...new Set(types)].join(' | ');

/** `containers` has the types of a list, of a map and of an object with named fields, which differ in and out. */
function toType(schema, name, containers) {
  const choices = schema.enum ?? ('const' in schema ? [schema.const] : undefined);
  if (choices) return `Literal[${choices.map(toLiteral).join(', ')}]`;
  const alternatives =
    schema.anyOf ?? schema.oneOf ?? (Array.isArray(schema.type) && schema.type.map((type) => ({ ...schema, type })));
  if (alternatives) return union(alternatives.map((each) => toType(each, name, containers)));
  if (schema.type === 'array') return `${containers.list}[${toType(schema.items ?? {}, name, containers)}]`;
  if (schema.type !== 'object') return SCALARS[schema.type] ?? 'Any';
  if (schema.properties) return containers.object(schema, name);
  const values = typeof schema.additionalProperties === 'object' ? schema.additionalProperties : {};
  return `${containers.map}[str, ${toType(values, name, containers)}]`;
}

const INPUT_CONTAINERS = { list: 'Sequence', map: 'Mapping', object: () => 'Mapping[str, Any]' };

/** The classes of the replies. A part that several replies share is declared once, and named after the first. */
class ReplyClasses {
  declarations = [];
  nameByShape = new Map();
  containers = { list: 'list', map: 'dict', object: (schema, name) => this.declarePart(schema, name) };

  declarePart(schema, name) {
    const fields = this.listFields(schema, name);
    const shape = quote(fields);
    if (!this.nameByShape.has(shape)) {
      // Each alternative of a union asks for the same name.
      const taken = [...this.nameByShape.values()].filter((each) => each.replace(/\d+$/, '') === name).length;
      this.nameByShape.set(shape, this.declare(taken ? name + (taken + 1) : name, fields));
    }
    return this.nameByShape.get(shape);
  }

  declareReply(schema, name) {
    return this.declare(name, this.listFields(schema, name));
  }

  listFields({ properties, required = [] }, name) {
    return Object.entries(properties).map(([field, schema]) => {
      const type = toType(schema, name + toPascalCase(field), this.containers);
      return [field, required.includes(field) ? type : `NotRequired[${type}]`];
    });
  }

  declare(name, fields) {
    const needsCallForm = fields.some(([field]) => KEYWORDS.includes(field) || !/^[a-z_]\w*$/i.test(field));
    const entries = fields.map(([field, type]) => `${quote(field)}: ${quote(type)}`);
    const lines = fields.map(([field, type]) => `    ${field}: ${type}`);
    this.declarations.push(
      needsCallForm
        ? `${name} = TypedDict(${quote(name)}, {${entries.join(', ')}})`
        : `class ${name}(TypedDict):\n${lines.join('\n') || '    pass'}`,
    );
    return name;
  }
}

function toMethod({ name, description, input_schema: { properties, required = [] } }, replyType) {
  const parameters = Object.entries(properties).map(([field, schema]) => {
    const type = toType(schema, '', INPUT_CONTAINERS);
    const optional = `${union([...type.split(/ \| (?=None$)/), 'None'])} = None`;
    return `        ${toParameter(field)}: ${required.includes(field) ? type : optional},`;
  });
  const entries = Object.keys(properties).map((field) => `            ${quote(field)}: ${toParameter(field)},`);
  return [
    `    def ${name.replace('.', '_')}(`,
    '        self,',
    ...(parameters.length > 0 ? ['        *,', ...parameters] : []),
    `    ) -> ${replyType}:`,
    `        ${toDocstring(description)}`,
    `        return cast(${replyType}, self.call(${quote(name)}, {`,
    ...entries,
    '        }))',
  ].join('\n');
}

const toNameSet = (constant, tools) =>
  [`${constant} = {`, ...tools.map(({ name }) => `    ${quote(name)},`), '}'].join('\n');

function pythonTools(tools) {
  const replies = new ReplyClasses();
  const methods = tools.map((tool) =>
    toMethod(tool, replies.declareReply(tool.output_schema, `${toPascalCase(tool.name)}Reply`)),
  );
  const constants = [
    toNameSet(
      'READ_ONLY',
      tools.filter(({ effect }) => effect === 'reads'),
    ),
    toNameSet(
      'TAKES_IDEMPOTENCY_KEY',
      tools.filter(({ input_schema }) => 'idempotency_key' in input_schema.properties),
    ),
  ];
  const parts = [[HEAD, ...constants].join('\n\n'), ...replies.declarations, [BASE_CLASS, ...methods].join('\n\n')];
  return `${parts.join('\n\n\n')}\n`;
}

module.exports = { pythonTools };
