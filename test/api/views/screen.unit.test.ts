import { renderScreen } from '../../../api/views/screen';

const UP = '\x1b[A';
const blank = (count: number) => ' '.repeat(count);
const numbered = (count: number) => Array.from({ length: count }, (_, n) => `${n}\n`).join('');

test.each([
  ['plain text, with its tabs and spaces', 'a\tb \n\n模型 🚀', 'a\tb \n\n模型 🚀'],
  ['CRLF', 'a\r\nb\r\n', 'a\nb\n'],
  [
    'colours, a title and a link',
    '\x1b]0;title\x07\x1b[1;31mred\x1b(B\x1b[m \x1b]8;;x\x1b\\link\x1b]8;;\x1b\\',
    'red link',
  ],
  ['a bar that has not ended', 'start\n 10%\r 50%\r', 'start\n 50%'],
  ['a bar that erases its line', 'downloading 模型\r\x1b[Kdone é 🚀\n', 'done é 🚀\n'],
  ["Keras's bar", `1/2 [=>.] loss: 0.9${'\b'.repeat(19)}2/2 [===] loss: 0.1\n`, '2/2 [===] loss: 0.1\n'],
  ["tqdm's nested bars, while they run", `\repoch 0/2\n\rbatch 0/9${UP}\n\rbatch 5/9${UP}`, 'epoch 0/2\nbatch 5/9'],
  [
    "tqdm's nested bars, with a message between them",
    `\repoch 0/1\n\rbatch 9/9${UP}\n\r${blank(9)}${UP}\r${blank(9)}\rloss 0\n\repoch 1/1\n`,
    'loss 0\nepoch 1/1\n',
  ],
  ['a table that is drawn again', 'a 1\nb 1\nc 1\n\x1b[3F\x1b[Ja 2\n', 'a 2\n'],
  ['a code that is only half written', '1%\r2%\x1b[3', '2%'],
  ['a title that never ends', '\x1b]0;title\nerror\n', '\nerror\n'],
  ['codes that would hide output', '\rerror\n\x1b[2J\x1b[H\x1b[?1049h\x1bc\x1bP\x90\x0enext\n', 'error\nnext\n'],
  ['codes that would repeat work without end', '\ra\x1b[2147483647b\x1b[2147483647L\x1b[2147483647S', 'a'],
])('a log shows %s as a reader wants it', async (_, log, text) => {
  expect(await renderScreen(log)).toEqual({ text, isCut: false });
});

test('lines that have left the screen, and lines wider than it, are kept whole', async () => {
  const text = `${'wide 模型 '.repeat(9000)}end\n${numbered(5000)}`;
  expect((await renderScreen(`\r${text}1%\r2%`)).text).toBe(`${text}2%`);
});

test.each([
  ['line feeds', '\n'],
  ['erasures', '\x1b[J'],
])('a megabyte of %s loses its beginning, says so, and keeps its end', async (_, filler) => {
  const { text, isCut } = await renderScreen(`first${filler.repeat(2 ** 20 / filler.length)}\n1%\r2%`);
  expect([text.trim(), isCut]).toEqual(['2%', true]);
});
