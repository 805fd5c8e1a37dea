import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import fc from 'fast-check';
import which from 'which';
import { Sample } from '../../../contract/usage';
import { parseJobSample, parseMachineSample } from '../../../machine/runner/sample';
import { anyText } from '../any-text';

const root = mkdtempSync(join(tmpdir(), 'merv-sample-'));
afterAll(() => rmSync(root, { recursive: true }));

const UNKNOWN = { percent: null, memory_used: null };
/** The programs that the sampler calls. Its PATH has only these, so that a GPU of this computer is not seen. */
const PROGRAMS = 'awk cat cut date flock nproc sleep stat timeout tr'.split(' ');

/** The real script, on a machine whose programs (`bin/`) and /sys (`sys/`) are these files. */
function machineWith(files: Record<string, string>) {
  const dir = mkdtempSync(join(root, 'machine-'));
  cpSync(join(__dirname, '../../../machine/scripts'), join(dir, 'scripts'), { recursive: true });
  const real = PROGRAMS.map((name) => [`bin/${name}`, `exec ${which.sync(name, { path: process.env.PATH })} "$@"`]);
  for (const [path, text] of [...real, ...Object.entries(files)]) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), path.startsWith('bin/') ? `#!/bin/sh\n${text}\n` : `${text}\n`, { mode: 0o755 });
  }
  const env = { PATH: join(dir, 'bin'), MERV_SYS: join(dir, 'sys') };
  async function sample(gpuCount = 0) {
    const { stdout } = await promisify(execFile)(join(dir, 'scripts/sample'), { env, cwd: dir });
    return parseMachineSample(stdout.trim(), gpuCount);
  }
  return { dir, sample };
}

const prints = (...lines: string[]) => `cat <<'END'\n${lines.join('\n')}\nEND`;

test.concurrent('with no GPU command the rest is measured, and GPUs that are paid for are unknown', async () => {
  const { cpu_percent, memory_used, disk_free_gb, gpus } = await machineWith({}).sample(2);
  expect(gpus).toEqual([UNKNOWN, UNKNOWN]);
  expect([cpu_percent, disk_free_gb]).toEqual([expect.any(Number), expect.any(Number)]);
  expect(memory_used).toBeGreaterThan(0);
});

test.concurrent("NVIDIA's figures keep their GPU's place, and what it cannot give is null and not 0", async () => {
  const smi = prints(
    '0, GPU-a, 97, 40123, 81559',
    'Unable to determine the device handle for GPU1: 0000:2A:00.0: Unknown Error',
    '2, GPU-c, [N/A], [Insufficient Permissions], 81559',
    '3, GPU-d, 0, 0, 81559',
  );
  expect((await machineWith({ 'bin/nvidia-smi': `${smi}\nexit 15` }).sample()).gpus).toEqual([
    { percent: 97, memory_used: 40123 },
    UNKNOWN,
    UNKNOWN,
    { percent: 0, memory_used: 0 },
  ]);
});

test.concurrent('a GPU command that hangs holds up no sample, and is not started again', async () => {
  const { dir, sample } = machineWith({ 'bin/nvidia-smi': `echo $$ >>started; trap '' TERM; exec sleep 50` });
  const samples = [await sample(1), await sample(1)];
  const started = readFileSync(join(dir, 'started'), 'utf8').trim().split('\n');
  for (const pid of started) process.kill(Number(pid), 'SIGKILL');
  expect(samples).toMatchObject(Array(2).fill({ gpus: [UNKNOWN], memory_used: expect.any(Number) }));
  expect(started).toHaveLength(1);
}, 60_000);

const AMD_NODES = {
  'sys/class/kfd/kfd/topology/nodes/0/properties': 'simd_count 0\ndrm_render_minor 0',
  'sys/class/kfd/kfd/topology/nodes/1/properties': 'simd_count 1216\ndrm_render_minor 136',
  'sys/class/drm/renderD136/device/mem_info_vram_used': String(3 * 2 ** 30),
  'bin/amd-smi': prints(
    'gpu,xcp,gfx,gfx_clock,vram_used,vram_total\r',
    '0,0,55,2100,283,196300\r',
    '1,0,N/A,132,9.5,196300',
  ),
};

test.concurrent("AMD's figures come from its driver's files, or else from amd-smi", async () => {
  const busy = { 'sys/class/drm/renderD136/device/gpu_busy_percent': '88' };
  expect((await machineWith({ ...AMD_NODES, ...busy }).sample()).gpus).toEqual([{ percent: 88, memory_used: 3072 }]);
  expect((await machineWith(AMD_NODES).sample()).gpus).toEqual([
    { percent: 55, memory_used: 283 },
    { percent: null, memory_used: 9 },
  ]);
});

test.concurrent("a container reports its own use, and not its host's", async () => {
  const { sample } = machineWith({
    'sys/fs/cgroup/memory.current': String(900 * 2 ** 20),
    'sys/fs/cgroup/memory.stat': `anon 1\ninactive_file ${300 * 2 ** 20}\nactive_file ${100 * 2 ** 20}`,
    'sys/fs/cgroup/cpu.max': '400000 100000',
    'sys/fs/cgroup/cpu.stat': 'usage_usec 5000000',
  });
  expect(await sample()).toMatchObject({ memory_used: 500, cpu_percent: 0 });
});

test('whatever a machine prints gives a sound sample or none', () => {
  const value = fc.oneof(anyText, fc.constantFrom('-', '-1', '1e9', '9'.repeat(30), '99:999:1,0:1:1', 'all'));
  fc.assert(
    fc.property(value, value, (a, b) => {
      const figures = parseMachineSample(`sample 1 cpu_permille=${a} memory_kb=${b} disk_free_kb=${a} gpus=${b}`, 1);
      expect(Sample.omit({ at: true }).optional().parse(figures)?.gpus.length ?? 0).toBeLessThanOrEqual(32);
      const job = `job_sample 1 label=a look=whole cpu_ms=${a} memory_kb=1 peak_kb=1 gpus=${b} outputs_quiet_ms=${a}`;
      expect(Number.isFinite(parseJobSample(job)?.cpuSeconds ?? 0)).toBe(true);
    }),
    { seed: 19, numRuns: 300 },
  );
});
