export function quantile(values: number[], share: number) {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.max(0, Math.ceil(share * sorted.length) - 1)];
}

export const median = (values: number[]) => quantile(values, 0.5);

export const shown = (value: number) => String(Number(value.toPrecision(3)));

export const spread = (values: number[]) =>
  `median ${shown(median(values))}, p95 ${shown(quantile(values, 0.95))}, p99 ${shown(quantile(values, 0.99))} ms (n=${values.length})`;

/** In milliseconds. */
export async function timed(work: () => Promise<unknown>) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/**
 * Times each in turn, round after round, so that the computer's own drift touches all alike. A tenth more warm up.
 * A work may give back `settle`, which waits, untimed, for what it leaves running.
 */
export async function inTurns(rounds: number, works) {
  const times = Object.fromEntries(Object.keys(works).map((name) => [name, []]));
  for (let round = -Math.ceil(rounds / 10); round < rounds; round++) {
    for (const name of Object.keys(works)) {
      const began = performance.now();
      const result = await works[name]();
      if (round >= 0) times[name].push(performance.now() - began);
      await result?.settle?.();
    }
  }
  for (const [name, values] of Object.entries(times)) report.note(`${name}: ${spread(values)}`);
  return times;
}

const missed: string[] = [];

function judge(what: string, value: number, holds: boolean, target: string) {
  const line = `${what}: ${shown(value)} (target: ${target})`;
  console.log(`  ${holds ? 'met   ' : 'MISSED'} ${line}`);
  if (!holds) missed.push(line);
}

export const report = {
  note: (line: string) => console.log(`         ${line}`),
  atMost: (what: string, value: number, most: number) => judge(what, value, value <= most, `at most ${most}`),
  atLeast: (what: string, value: number, least: number) => judge(what, value, value >= least, `at least ${least}`),
  summary: () => console.log(missed.length ? `\nMissed:\n  ${missed.join('\n  ')}` : '\nEvery target was met.'),
};
