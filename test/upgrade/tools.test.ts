import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PUBLISHED } from '../../api/dispatch/schemas';

// The snapshot has a line for each tool and field that callers rely on. To take in what was added since, run
//   REFRESH_TOOLS=1 npx jest test/upgrade/tools
// and commit the file. That refuses a break too: one that is meant needs its lines deleted first.
const SNAPSHOT = join(__dirname, 'tools.json');

const FLOORS = ['minimum', 'exclusiveMinimum', 'minLength', 'minItems'];
const CEILINGS = ['maximum', 'exclusiveMaximum', 'maxLength', 'maxItems'];
const FORMS = ['pattern', 'format', 'multipleOf'];
const RULES = [...FLOORS, ...CEILINGS, ...FORMS, 'default'];

const isReply = (path: string) => path.split(' ')[1] === 'reply';

/** A schema as `[path, facts]` pairs. The branches of a union are merged. */
function fields(schema, path: string, required = false) {
  const branches = schema.anyOf ?? schema.oneOf ?? [schema];
  const choices = branches.flatMap((branch) => branch.enum ?? branch.const ?? []);
  const rules = isReply(path) ? [] : [schema, ...branches].flatMap(Object.entries).filter(([r]) => RULES.includes(r));
  const facts = {
    types: branches.flatMap((branch) => branch.type ?? 'any'),
    ...(required && { required }),
    ...(choices.length > 0 && { choices }),
    ...Object.fromEntries(rules),
  };
  const parts = branches.flatMap(({ properties = {}, required = [], items, additionalProperties, propertyNames }) => [
    ...Object.keys(properties).flatMap((name) => fields(properties[name], `${path} ${name}`, required.includes(name))),
    ...Object.entries({ '[]': items, '{value}': additionalProperties, '{name}': propertyNames }).flatMap(
      ([name, part]) => (part && typeof part === 'object' ? fields(part, `${path} ${name}`) : []),
    ),
  ]);
  return [[path, facts], ...parts];
}

const flatten = (tools) =>
  Object.fromEntries(
    tools.flatMap(({ name, access, input_schema, output_schema }) => [
      [name, { types: [], choices: access === 'agent' ? ['agent', 'admin'] : ['admin'] }],
      ...fields(input_schema, `${name} input`),
      ...fields(output_schema, `${name} reply`),
    ]),
  );

const covers = (wide: string[], narrow: string[]) =>
  narrow.every(
    (type) => wide.includes(type) || wide.includes('any') || (type === 'integer' && wide.includes('number')),
  );

/** Whether a caller that was written for `old` still works. A reply's narrower type harms nobody. */
function isKept(path: string, old, now): boolean {
  if (!now || (now.choices && !old.choices && !isReply(path))) return false;
  if (now.choices && old.choices?.some((choice) => !now.choices.includes(choice))) return false;
  if (isReply(path)) return covers(old.types, now.types) && (!old.required || !!now.required);
  return (
    covers(now.types, old.types) &&
    (!now.required || !!old.required) &&
    FLOORS.every((rule) => !(rule in now) || now[rule] <= old[rule]) &&
    CEILINGS.every((rule) => !(rule in now) || now[rule] >= old[rule]) &&
    FORMS.every((rule) => !(rule in now) || now[rule] === old[rule]) &&
    (!('default' in old) || JSON.stringify(now.default) === JSON.stringify(old.default))
  );
}

function breaks(old, now): string[] {
  const isNewDemand = (path: string) =>
    !(path in old) && !isReply(path) && now[path].required && path.replace(/ \S+$/, '') in old;
  return [
    ...Object.keys(old).filter((path) => !isKept(path, old[path], now[path])),
    ...Object.keys(now).filter(isNewDemand),
  ];
}

test('no tool, field or choice of the snapshot is removed or narrowed', () => {
  const [old, now] = [JSON.parse(readFileSync(SNAPSHOT, 'utf8')), flatten(PUBLISHED)];
  expect(breaks(old, now).map((path) => ({ path, old: old[path], now: now[path] }))).toEqual([]);
  if (process.env.REFRESH_TOOLS) {
    const lines = Object.entries(now).map((entry) => entry.map((part) => JSON.stringify(part)).join(': '));
    writeFileSync(SNAPSHOT, `{\n${lines.join(',\n')}\n}\n`);
  } else expect(old).toHaveProperty(['sandbox.run input command', 'required'], true);
});

describe('a change to sandbox.job', () => {
  function breaksAfter(change) {
    const tool = JSON.parse(JSON.stringify(PUBLISHED.find(({ name }) => name === 'sandbox.job')));
    const old = flatten([JSON.parse(JSON.stringify(tool))]);
    change({ tool, input: tool.input_schema.properties, reply: tool.output_schema.properties });
    return breaks(old, flatten([tool]));
  }

  test.each<[string, string, (parts) => unknown]>([
    ['another name', '', ({ tool }) => (tool.name = 'sandbox.task')],
    ['the admin key alone', '', ({ tool }) => (tool.access = 'admin')],
    ['a removed input', 'input after', ({ input }) => delete input.after],
    ['an input that becomes required', 'input after', ({ tool }) => tool.input_schema.required.push('after')],
    [
      'a new required input',
      'input why',
      ({ tool, input }) => {
        input.why = { type: 'string' };
        tool.input_schema.required.push('why');
      },
    ],
    ['a removed choice', 'input stream', ({ input }) => input.stream.enum.pop()],
    ['choices in place of any text', 'input after', ({ input }) => (input.after.enum = ['a'])],
    ['a narrower type', 'input wait_seconds', ({ input }) => (input.wait_seconds.type = 'integer')],
    ['a lower ceiling', 'input job_id', ({ input }) => input.job_id.maxLength--],
    ['a new ceiling', 'input wait_seconds', ({ input }) => (input.wait_seconds.maximum = 30)],
    ['a higher floor', 'input wait_seconds', ({ input }) => input.wait_seconds.minimum++],
    ['a new pattern', 'input job_id', ({ input }) => (input.job_id.pattern = '^job_')],
    ['another default', 'input cancel', ({ input }) => (input.cancel.default = true)],
    ['a removed part of the reply', 'reply output text', ({ reply }) => delete reply.output.properties.text],
    ['a reply that may lack a field', 'reply state', ({ tool }) => (tool.output_schema.required = [])],
    ['a reply that may be null', 'reply job_id', ({ reply }) => (reply.job_id.type = ['string', 'null'])],
    ['a removed state', 'reply state', ({ reply }) => reply.state.enum.pop()],
  ])('is caught: %s', (_, path, change) => {
    expect(breaksAfter(change)).toContain(`sandbox.job ${path}`.trim());
  });

  test('is allowed if it only adds or widens', () => {
    const add = ({ tool, input, reply }) => {
      input.options = { type: 'object', properties: { a: { type: 'string' } }, required: ['a'] };
      input.stream.enum.push('both');
      input.job_id.maxLength++;
      tool.input_schema.required = [];
      reply.more = { type: 'string' };
      tool.output_schema.required.push('more');
    };
    expect(breaksAfter(add)).toEqual([]);
  });
});
