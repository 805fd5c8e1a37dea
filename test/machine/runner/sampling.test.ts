import { parseJobSample } from '../../../machine/runner/sample';
import { until, useMachines } from '../machines';

const { rent } = useMachines();

function watchWithSamples(box) {
  const lines = [];
  const stop = new AbortController();
  const watching = (async () => {
    const sampling = { everyMs: 60_000, take: (line: string) => lines.push(line) };
    for await (const _ of box.runner.watch(stop.signal, undefined, sampling));
  })().catch(() => {});
  const listPauses = async () =>
    (await box.ssh("cat /proc/[0-9]*/cmdline | tr '\\0' ' '")).stdout.match(/(?<=sleep )\d+e-3/g);
  const end = async () => {
    stop.abort();
    await watching;
  };
  return { lines, listPauses, end };
}

test('an idle sampler sleeps for longer than the period, and wakes for a job that starts meanwhile', async () => {
  const box = await rent();
  const { lines, listPauses, end } = watchWithSamples(box);
  await until(async () => String(await listPauses()) === '84000e-3');

  const { label } = await box.launch('sleep 600');
  const firstLook = await until(() => lines.map(parseJobSample).find(Boolean) ?? false);
  expect(firstLook).toMatchObject({ label, isEarly: true });
  expect(lines.filter((line) => line.startsWith('sample '))).toHaveLength(1);
  await end();
});

test('a machine that runs a job is sampled once a period', async () => {
  const box = await rent();
  await box.launch('sleep 600');
  const { listPauses, end } = watchWithSamples(box);
  await until(async () => (await listPauses())?.includes('60000e-3'));
  expect(await listPauses()).not.toContain('84000e-3');
  await end();
});
