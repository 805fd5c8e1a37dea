import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { FIRST_JOB_STAGE, JOB_STAGES, JOB_TRANSITIONS } from '../../contract/job-stages';

const manual = readFileSync(join(__dirname, '../../docs/jobs.md'), 'utf8');

test("the manual's diagram has exactly the moves that a job can make", () => {
  const diagram = /```mermaid\nstateDiagram-v2\n(.*?)```/s.exec(manual)?.[1] ?? '';
  const drawn = diagram.split('\n').filter((line) => line.includes('-->'));

  const arrows = Object.entries(FIRST_JOB_STAGE).map(([event, stage]) => `[*] --> ${stage}: ${event}`);
  for (const stage of JOB_STAGES) {
    const moves = Object.entries(JOB_TRANSITIONS[stage]);
    if (moves.length === 0) arrows.push(`${stage} --> [*]`);
    for (const [event, next] of moves) if (next !== stage) arrows.push(`${stage} --> ${next}: ${event}`);
  }
  expect(drawn.map((line) => line.trim()).sort()).toEqual(arrows.sort());
});

test.each(JOB_STAGES)('the manual says what the stage %s means', (stage) => {
  expect(manual).toMatch(new RegExp(`^\\| \`${stage}\` +\\|`, 'm'));
});
