// Checks the commands and calls of every example, also of those that examples.test.ts cannot run.
import { execFileSync } from 'node:child_process';
import { findTool } from '../../api/dispatch';
import { createProgram } from '../../cli/usage';
import { parseInput } from '../../contract/input';
import { scripts } from '../../package.json';
import { EXAMPLES, readCalls, showsCalls, USUAL_BLANKS } from './examples';

const BLANKS = {
  ...USUAL_BLANKS,
  ...{ sandbox_uid: 'sbx_a', job_id: 'job_a', artifact_id: 'art_a', task_id: 'tsk_a' },
  ...{ instance_type: 'local', public_key: 'ssh-ed25519 AAAA' },
};

const shellText = EXAMPLES.filter(({ language }) => language === 'sh')
  .map(({ text }) => text.replaceAll('\\\n', '').replace(/(^| )# .*/gm, ''))
  .join('');

function expectToBeTaken(tool: string, input: unknown) {
  expect([tool, findTool(tool)?.name]).toEqual([tool, tool]);
  expect(() => parseInput(findTool(tool).input, input)).not.toThrow();
}

test.each(EXAMPLES.filter(showsCalls).map((example) => [`${example.page}:${example.line}`, example]))(
  'the calls at %s fit their tools',
  (_, example) => {
    for (const { tool, input } of readCalls(example, BLANKS)) expectToBeTaken(tool, input);
  },
);

/** The words after each `merv-sandboxes`, up to the end of that command. No variable or substitution is expanded. */
function listCommandLines(): string[][] {
  const lines = [...shellText.matchAll(/\bmerv-sandboxes ((?:'[^']*'|"[^"]*"|[^'"\n#&|)>;])+)/g)];
  return lines.map(([, words]) =>
    execFileSync('xargs', ['printf', '%s\\0'], { input: words }).toString().split('\0').slice(0, -1),
  );
}

test('every command line is one that the command takes', () => {
  const lines = listCommandLines();
  expect(lines.length).toBeGreaterThan(40);
  for (const words of lines) {
    const program = createProgram();
    const disarm = (command) => {
      command.exitOverride().configureOutput({ outputError: () => {}, writeErr: () => {} });
      if (command.commands.length === 0) command.action(() => {});
      command.commands.forEach(disarm);
    };
    disarm(program);
    let problem: string;
    try {
      program.parse(words, { from: 'user' });
    } catch (error) {
      problem = `${words.join(' ')}: ${error.message}`;
    }
    expect(problem).toBeUndefined();
    const [name, tool, json = '{}'] = words.filter((word) => word !== '--admin');
    if (name === 'call') expectToBeTaken(tool, JSON.parse(json));
  }
});

test('every npm script that is named exists', () => {
  const named = [...shellText.matchAll(/\bnpm run ([\w:]+)/g)].map(([, name]) => name);
  expect(named).toContain('demo');
  expect(named.filter((name) => !scripts[name])).toEqual([]);
});
