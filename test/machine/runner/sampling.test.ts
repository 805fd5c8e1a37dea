import { parseJobSample } from '../../../machine/runner/sample';
import { until, useMachines } from '../machines';

const { rent } = useMachines();

test('an idle sampler sleeps until its next sample, and wakes for a job that starts meanwhile', async () => {
  const box = await rent();
  const lines = [];
  const stop = new AbortController();
  const watching = (async () => {
    const sampling = { everyMs: 60_000, take: (line: string) => lines.push(line) };
    for await (const _ of box.runner.watch(stop.signal, undefined, sampling));
  })().catch(() => {});
  const listPauses = async () =>
    (await box.ssh("cat /proc/[0-9]*/cmdline | tr '\\0' ' '")).stdout.match(/(?<=sleep )\d+e-3/g);
  await until(async () => String(await listPauses()) === '60000e-3');

  const { label } = await box.launch('sleep 600');
  const firstLook = await until(() => lines.map(parseJobSample).find(Boolean) ?? false);
  expect(firstLook).toMatchObject({ label, isEarly: true });
  expect(lines.filter((line) => line.startsWith('sample '))).toHaveLength(1);
  stop.abort();
  await watching;
});
