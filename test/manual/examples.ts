// Finds the examples in the README, SKILL.md and the manual.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { runInNewContext } from 'node:vm';
import { findTool } from '../../api/dispatch';
import { parseInput } from '../../contract/input';

export const ROOT = join(__dirname, '../..');
const MANUAL = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
const FENCED = /^( *)```(\w*)\n(.*?)^ *```/gms;
const TOOL_CALL = /^([a-z]+\.[a-z_]+) +(\{.*?\})(?: +#[^\n]*)?$/gms;

export interface Example {
  page: string;
  line: number;
  language: string;
  text: string;
  /** All of the page that comes before it. */
  before: string;
}

export const EXAMPLES: Example[] = ['README.md', 'SKILL.md', ...MANUAL.map((name) => `docs/${name}`)].flatMap(
  (page) => {
    const whole = readFileSync(join(ROOT, page), 'utf8');
    return [...whole.matchAll(FENCED)].map(({ 1: indent, 2: language, 3: body, index }) => {
      const before = whole.slice(0, index);
      const text = body.replace(new RegExp(`^${indent}`, 'gm'), '');
      return { page, line: before.split('\n').length, language, text, before };
    });
  },
);

/** What a reader would put in, where an example has only a field's name or the start of an id. */
export interface Blanks {
  sandbox_uid: string;
  job_id: string;
  artifact_id: string;
  task_id: string;
  public_key: string;
  [name: string]: unknown;
}

export const USUAL_BLANKS = { experiment_id: 'tuning', time_limit: 600, seconds: 600, command: 'python train.py' };

export const fillIn = (text: string, blanks: Blanks) =>
  text
    .replaceAll('sbx_…', blanks.sandbox_uid)
    .replaceAll('<a second machine>', 'sandbox_uid')
    .replaceAll('job_…', blanks.job_id)
    .replaceAll('art_…', blanks.artifact_id)
    .replaceAll('tsk_…', blanks.task_id)
    .replaceAll('ssh-ed25519 AAAA...', blanks.public_key.trim());

/** Whether it shows calls of tools: lines such as `sandbox.get {…}`, or one call's arguments alone. */
export function showsCalls({ language, text, page }: Example) {
  // That page's JSON is the lines of a manifest.
  if (language === 'json') return page !== 'docs/save-format.md';
  return language === 'text' && text.match(TOOL_CALL) !== null;
}

/** Each call is read when it is asked for, with `blanks` as they are then. Arguments alone belong to the nearest tool that takes them. */
export function* readCalls(
  { language, text, before }: Example,
  blanks: Blanks,
): Iterable<{ tool: string; input: object }> {
  const evaluate = (source) => JSON.parse(runInNewContext(`JSON.stringify(${fillIn(source, blanks)})`, { ...blanks }));
  if (language === 'text') {
    for (const [, tool, source] of text.matchAll(TOOL_CALL)) yield { tool, input: evaluate(source) };
    return;
  }
  const input = evaluate(text);
  const mentioned = [...before.matchAll(/`([a-z]+\.[a-z_]+)`/g)]
    .map(([, name]) => name)
    .filter((name) => findTool(name));
  yield { tool: mentioned.findLast((tool) => takes(tool, input)) ?? mentioned.at(-1), input };
}

function takes(tool: string, input: object) {
  try {
    parseInput(findTool(tool).input, input);
    return true;
  } catch {
    return false;
  }
}
