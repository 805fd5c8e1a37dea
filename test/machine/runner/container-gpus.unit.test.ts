import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import which from 'which';

const root = mkdtempSync(join(tmpdir(), 'merv-container-gpus-'));
afterAll(() => rmSync(root, { recursive: true }));

const ASK = `. "$lib/container-options.bash"; driver_root=$PWD image=trainer
fail() { echo "$1"; exit; }
if has_nvidia_gpus 2>&1; then echo GPUs; else echo none; fi`;

/** What a container gets on a machine with these files. Its PATH has no nvidia-smi of this computer's. */
function decide(files: Record<string, string>) {
  const dir = mkdtempSync(join(root, 'machine-'));
  mkdirSync(join(dir, 'bin'));
  for (const name of ['grep', 'mktemp', 'rm', 'timeout']) symlinkSync(which.sync(name), join(dir, 'bin', name));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), `${text}\n`, { mode: 0o755 });
  }
  const env = { PATH: join(dir, 'bin'), lib: join(__dirname, '../../../machine/scripts') };
  return spawnSync(which.sync('bash'), ['--norc', '-c', ASK], { cwd: dir, env, encoding: 'utf8' }).stdout;
}

const smi = (script: string) => ({ 'bin/nvidia-smi': `#!/bin/sh\n${script}` });
const DRIVER = { 'proc/driver/nvidia/gpus/0000:01:00.0/information': 'Model: H100' };
const CARD = { 'sys/bus/pci/devices/1/vendor': '0x10de', 'sys/bus/pci/devices/1/class': '0x030200' };

test.each([
  ['no sign of a GPU', {}, /^none/],
  ['a GPU that nvidia-smi lists', smi('echo GPU 0: H100'), /^GPUs/],
  ["the driver's files, and an nvidia-smi that fails", { ...DRIVER, ...smi('exit 18') }, /^GPUs/],
  ['a device, and no nvidia-smi', { 'dev/nvidia0': '' }, /^GPUs/],
  ['a card whose driver does not load', { ...CARD, ...smi('exit 9') }, /^cannot start trainer: .* NVIDIA GPU/],
  ["a card, and none of NVIDIA's software", CARD, /^none/],
  ["NVIDIA's software, and no card", smi('exit 9'), /^none/],
  ['the same, broken', smi('exit 12'), /^merv: nvidia-smi failed.*\nnone/],
])('what a container gets on a machine with %s', (_, files, expected) => {
  expect(decide(files)).toMatch(expected);
});
