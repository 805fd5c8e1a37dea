import { judgeCause } from '../../../activities/job/cause';
import { outcomeFromReceipt } from '../../../contract/job';

const NOTHING = { wasKilledForMemory: false, wasStalled: false, diskWasFull: false };
const CUDA =
  'Traceback (most recent call last):\ntorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n';
const TORCHRUN = `${'W0101 Sending process closing signal SIGTERM\n'.repeat(80)}torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n`;
const NO_SPACE = 'OSError: [Errno 28] No space left on device\n';
const rank = (number: number, text: string) => text.replace(/^(?=.)/gm, `[rank${number}]: `);
const traceback = (error: string) =>
  `Traceback (most recent call last):\n${'  File "torch/distributed/fsdp.py", line 1, in f\n    f()\n    ^^^\n'.repeat(40)}${error}\n`;
const CHAINED = `\nDuring handling of the above exception, another exception occurred:\n\n${traceback('RuntimeError: step')}`;
const KEY_ERROR = rank(0, traceback("KeyError: 'loss'"));
const PEER_GONE = rank(1, traceback('RuntimeError: [gloo/pair.cc:534] Connection closed by peer'));
const STEPS = 'step\n'.repeat(500);

test.each([
  ['a CUDA error', 1, {}, [CUDA, ''], 'gpu_out_of_memory'],
  ["the same before a launcher's report", 1, {}, [CUDA + TORCHRUN, ''], 'gpu_out_of_memory'],
  ['the same on standard output', 1, {}, ['a warning\n', CUDA], 'gpu_out_of_memory'],
  ["AMD's", 1, {}, ['RuntimeError: HIP out of memory.\r\n', ''], 'gpu_out_of_memory'],
  ["JAX's", 1, {}, ['XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying', ''], 'gpu_out_of_memory'],
  ["an API's quota", 1, {}, ['ClientError: 429 RESOURCE_EXHAUSTED: Quota exceeded', ''], null],
  ["Java's heap", 1, {}, ['java.lang.OutOfMemoryError: Java heap space', ''], null],
  ['one that was caught before another error', 1, {}, [`${CUDA}KeyError: 'loss'\n`, ''], null],
  ['one that was caught long before the end', 1, {}, [CUDA + 'step\n'.repeat(100), ''], null],
  ['the same under a launcher', 1, {}, [CUDA + STEPS + KEY_ERROR + TORCHRUN, ''], null],
  ['the same with no error of its own', 1, {}, [`${CUDA}NCCL INFO Connected\n${STEPS}${TORCHRUN}`, ''], null],
  ["one that was caught just before a worker's other error", 1, {}, [CUDA + KEY_ERROR + TORCHRUN, ''], null],
  ['one that was caught before a progress bar', 1, {}, [CUDA + '\r 5%|#'.repeat(1000), ''], null],
  ['one that led to another error', 1, {}, [rank(0, CUDA + CHAINED) + TORCHRUN, ''], 'gpu_out_of_memory'],
  ['the same, caught', 1, {}, [CUDA + CHAINED + STEPS, ''], null],
  ["one before another worker's complaint", 1, {}, [rank(0, CUDA) + PEER_GONE + TORCHRUN, ''], 'gpu_out_of_memory'],
  ["one before a tracker's summary", 1, {}, [CUDA + 'wandb: loss 1\n'.repeat(50) + TORCHRUN, ''], 'gpu_out_of_memory'],
  ['one before a segmentation fault', 139, {}, [CUDA, ''], null],
  ["one before a worker's", 1, {}, [`${CUDA}E0101 failed (exitcode: -11) local_rank: 0\n${TORCHRUN}`, ''], null],
  ['one before an abort', 134, {}, ['  what():  CUDA error: out of memory\n', ''], 'gpu_out_of_memory'],
  ['one in a job that succeeded', 0, { wasKilledForMemory: true }, [CUDA, ''], null],
  ['exit 137 alone', 137, {}, ['Killed\n', ''], null],
  ["the kernel's word, of one worker", 1, { wasKilledForMemory: true }, [TORCHRUN, ''], 'out_of_memory'],
  ['a write that was refused', 1, {}, [NO_SPACE, ''], 'disk_full'],
  ["Docker's words for that", 1, {}, ['merv: cannot start a: mkdir /var/lib: no space left on device\n'], 'disk_full'],
  ["Node's", 1, {}, ['Error: ENOSPC: no space left on device, write\n    at writeSync (node:fs)\n'], 'disk_full'],
  ['full shared memory', 1, {}, ['RuntimeError: unable to write to file </torch_1_2>: No space left on device'], null],
  ["the same, in Python's words", 1, {}, [`    sl = _multiprocessing.SemLock(\n         ^^^^\n${NO_SPACE}`], null],
  ['too many watched files', 1, {}, ['inotify_add_watch: no space left on device\n'], null],
  ['a full disk, and no last words', 1, { diskWasFull: true }, ['', ''], 'disk_full'],
  ['a full disk, and an error of its own', 1, { diskWasFull: true }, ['ValueError: bad lr\n', ''], null],
])('%s', (_, code, evidence, logs, cause) => {
  expect(judgeCause(outcomeFromReceipt('exit', code), { ...NOTHING, ...evidence }, logs)).toBe(cause);
});

test('a job that was stopped has a cause only if that was for a stall', () => {
  const causes = [
    judgeCause(outcomeFromReceipt('timeout', 143), { ...NOTHING, wasStalled: true }, []),
    judgeCause(outcomeFromReceipt('timeout', 143), NOTHING, [CUDA]),
    judgeCause(outcomeFromReceipt('cancel', 137), { ...NOTHING, wasKilledForMemory: true }, [CUDA]),
  ];
  expect(causes).toEqual(['stalled', null, null]);
});
