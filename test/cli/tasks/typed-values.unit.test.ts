import { collectAxis, collectTrials, parseDollars } from '../../../cli/flags';
import { formatTrials, trialsToCsv } from '../../../cli/tasks/table';
import { parseTaskFile } from '../../../cli/tasks/task-file';

const TRICKY = [
  '1e-4',
  'no',
  '007',
  '1.10',
  '0x1F',
  '12:30',
  '2030-01-01',
  '1_000',
  'null',
  '~',
  '.inf',
  '12345678901234567890',
];

test.each(TRICKY)('%s in a file stays that text, as a param and in env', (text) => {
  const file = `matrix:\n  A: [${text}]\n  B: ${text}\ntrials:\n  - C: ${text}\nenv:\n  D: ${text}\n`;
  expect(parseTaskFile(file)).toEqual({ matrix: { A: [text], B: [text] }, trials: [{ C: text }], env: { D: text } });
});

test('a list or a map as a param is JSON, with its numbers as they were typed', () => {
  const { matrix } = parseTaskFile('matrix:\n  A: [[64, 1e-4, "1"], {on: no, id: 007, x: true}]');
  expect(matrix).toEqual({ A: ['[64,1e-4,"1"]', '{"on":"no","id":"007","x":true}'] });
});

test('a file may be JSON, have a BOM and CRLF, leave a field empty, and merge anchors', () => {
  expect(parseTaskFile('{"command": "a", "retries": 1, "budget_usd": null}')).toEqual({ command: 'a', retries: '1' });
  expect(parseTaskFile('\uFEFFcommand: |\r\n  a\r\n  b\r\nsetup:\r\n')).toEqual({ command: 'a\nb\n' });
  expect(parseTaskFile('trials:\n- &base {A: 01, B: x}\n- {<<: *base, B: y}').trials).toEqual([
    { A: '01', B: 'x' },
    { A: '01', B: 'y' },
  ]);
});

test.each([
  ['', 'must hold fields'],
  ['- a', 'must hold fields'],
  ['env: {TOKEN: MARKER}\nenv: {}', /unique at line 2, column 1$/],
  ['command: a\n---\ncommand: b', 'multiple documents'],
])('the file %j is refused, and not quoted', (file, cause) => {
  expect(() => parseTaskFile(file)).toThrow(cause);
});

test('flags are read as people type them', () => {
  expect(collectAxis('LR=3e-4', collectAxis(' LR = 1e-4, 007 ,a\\,b'))).toEqual({ LR: ['1e-4', '007', 'a,b', '3e-4'] });
  expect(collectTrials('5-7, 0', collectTrials('5'))).toEqual([5, 6, 7, 0]);
  expect([' $1,200.50', '.5', '200'].map(parseDollars)).toEqual([1200.5, 0.5, 200]);
  for (const text of ['LR', 'LR=', 'LR=1,', '1=a']) expect(() => collectAxis(text)).toThrow();
  for (const text of ['', '-1', '3-1', 'a', '0-99999999999']) expect(() => collectTrials(text)).toThrow();
  for (const text of ['1,5', '-1', '5/h', '']) expect(() => parseDollars(text)).toThrow();
});

const trial = (params, metrics) => ({ trial: 0, state: 'succeeded', attempts: 1, exit_code: 0, params, metrics });

test('no cell of a CSV can run as a formula, break its row or steer a terminal, and numbers stay whole', () => {
  const params = { a: '=1+1', b: ' @x', c: '-1e-4', d: '-x', e: 'say "a,b"\r\nc', f: '\x1b[2J', state: '007' };
  const [header, row] = trialsToCsv([trial(params, { '+name': -0.123456789012, a: [1], none: null })]).split(
    /(?<="artifact_id")\n/,
  );
  expect(header).toContain(`"params.a","b","c","d","e","f","params.state","'+name","metrics.a","none"`);
  expect(row).toBe(
    `0,"succeeded",1,0,,"'=1+1","' @x","-1e-4","'-x","say ""a,b""\nc","\uFFFD[2J","007",-0.123456789012,"[1]",,,\n`,
  );
});

test('a narrow table keeps the column that it is sorted by', () => {
  const stdout = Object.getOwnPropertyDescriptor(process, 'stdout');
  Object.defineProperty(process, 'stdout', { value: { isTTY: true, columns: 36 }, configurable: true });
  const table = formatTrials([trial({ LR: '1e-4' }, { seconds: 1234.56789, accuracy: 0.91234567 })], '-accuracy');
  Object.defineProperty(process, 'stdout', stdout);
  expect(table).toBe('TRIAL  STATE      LR    accuracy\n    0  succeeded  1e-4  0.912346');
});
