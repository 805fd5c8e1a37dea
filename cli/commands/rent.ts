import { randomUUID } from 'node:crypto';
import { literalWarning } from '../../machine/paths';
import type { FilterFlags, JsonFlag, LeaseFlags } from './flags';
import { gigabytes, gpus, rate, some, until, usd } from './format';
import { Gateway } from './gateway';
import { publicKey } from './login';
import type { Target } from './names';
import { printTable } from './table';
import { onInterrupt, print, printJson, progress, say, stopProgress } from './terminal';
import { awaitRunning, type Running } from './waiting';

const mebibytes = (gb: number | undefined): number | undefined => gb && Math.round(gb * 1024);

const filtersOf = (flags: FilterFlags) => ({
  provider: flags.provider,
  region: flags.region,
  gpu: flags.gpu,
  gpu_count: flags.gpus,
  gpu_memory: mebibytes(flags.gpuMemory),
  cpu: flags.cpus,
  memory: mebibytes(flags.memory),
  disk_gb: flags.disk && Math.ceil(flags.disk),
});

export const describesMachine = (flags: LeaseFlags): boolean =>
  [flags.type, flags.maxPrice, ...Object.values(filtersOf(flags))].some((value) => value !== undefined);

export async function options({ limit, json, ...flags }: FilterFlags & JsonFlag & { limit: number }): Promise<void> {
  const { maxPrice } = flags;
  if (process.stderr.isTTY) progress('Asking the clouds');
  const reply = await new Gateway().call('sandbox.options', {
    ...filtersOf(flags),
    limit: maxPrice === undefined ? limit : 1000,
  });
  stopProgress();
  const affordable = reply.options.filter(
    ({ price_usd_per_hour: price }) => (price ?? Infinity) <= (maxPrice ?? Infinity),
  );
  const [shown, total] = [affordable.slice(0, limit), maxPrice === undefined ? reply.total : affordable.length];
  if (json) return printJson({ options: shown, total, errors: reply.errors });

  for (const { provider, message } of reply.errors) say(`${provider} did not answer: ${message}`);
  if (total === 0) return say(reply.total ? `Nothing that matches costs ${rate(maxPrice)} or less.` : `${reply.hint}`);
  printTable(shown, [
    { title: 'TYPE', cell: (offer) => offer.instance_type },
    { title: 'PROVIDER', cell: (offer) => offer.provider },
    { title: 'GPU', cell: gpus, narrow: 'cut' },
    { title: 'PRICE/H', cell: (offer) => usd(offer.price_usd_per_hour), right: true },
    { title: 'STOCK', cell: (offer) => (offer.available ? 'yes' : 'none') },
    { title: 'REGION', cell: (offer) => offer.region, narrow: 'drop' },
    { title: 'VRAM', cell: (offer) => gigabytes(offer.gpu_memory), right: true, narrow: 'drop' },
    { title: 'CPUS', cell: (offer) => offer.cpu, right: true, narrow: 'drop' },
    { title: 'MEMORY', cell: (offer) => gigabytes(offer.memory), right: true, narrow: 'drop' },
    { title: 'DISK', cell: (offer) => offer.disk_gb && `${offer.disk_gb} GB`, right: true, narrow: 'drop' },
  ]);
  if (total > shown.length) say(`${shown.length} of ${total}. Narrow them with --gpu, or raise --limit.`);
}

/** Orders a machine, or finds the experiment's live one. */
export async function order(gateway: Gateway, flags: LeaseFlags): Promise<Target & { reused: boolean }> {
  const wishes = {
    ...filtersOf(flags),
    public_key: await publicKey(),
    instance_type: flags.type,
    select: flags.type === undefined ? ('cheapest' as const) : undefined,
    max_price_usd_per_hour: flags.maxPrice,
    experiment_id: flags.experiment,
    additional: flags.additional,
    time_limit: flags.for,
    auto_extend: flags.autoExtend,
    idle_timeout_seconds: flags.idle,
    retain: flags.retain,
    wait_for_capacity_seconds: flags.waitForCapacity,
  };
  const warning = literalWarning(flags.retain);
  if (warning) say(warning);
  // The order is repeated through an outage only once the gateway is known to be there.
  await gateway.call('sandbox.list', { limit: 1 });
  onInterrupt('A machine may have been ordered. `merv-sandboxes ls` shows it.');
  progress('Ordering a machine');
  const reply = await gateway.call('sandbox.request', { ...wishes, idempotency_key: randomUUID() });
  stopProgress();
  const { sandbox_uid, reused = false } = reply;
  if (!sandbox_uid) {
    const sellers = [...new Set(reply.options?.map(({ provider }) => provider))];
    throw new Error(sellers.length > 1 ? `Nothing was rented. Choose a --provider: ${some(sellers)}.` : reply.hint);
  }
  const offer = `${reply.instance_type} on ${reply.provider} at ${rate(reply.price_usd_per_hour)}`;
  const news = reply.expires_at === null ? `${sandbox_uid} waits for capacity, at no cost` : `Ordered ${sandbox_uid}`;
  say(
    reused
      ? `The experiment has ${sandbox_uid} (${offer}), which is used as it is. --additional rents another.`
      : `${news}: ${offer}.`,
  );
  onInterrupt(`${sandbox_uid} goes on. End it with: merv-sandboxes release ${sandbox_uid}`);
  return { sandbox_uid, experiment_id: flags.experiment, reused };
}

export function announce(machine: Running): void {
  const { sandbox_uid, instance_type, provider, gpus_seen, gpu_count, expires_at } = machine;
  const what = `${gpus(machine) ?? instance_type} on ${provider} at ${rate(machine.price_usd_per_hour)}`;
  say(`${sandbox_uid} is running: ${what}.${expires_at ? ` Its lease has ${until(expires_at)} left.` : ''}`);
  if (gpus_seen !== null && gpus_seen < (gpu_count ?? 0))
    say(`Warning: it shows ${gpus_seen} of the ${gpu_count} GPUs that are paid for.`);
}

export async function rent(type: string | undefined, given: LeaseFlags & JsonFlag & { wait: boolean }): Promise<void> {
  const flags = { ...given, type: type ?? given.type };
  if (!describesMachine(flags))
    throw new Error('Say what to rent, such as --gpu h100 or an instance type. `merv-sandboxes options` lists them.');
  const gateway = new Gateway();
  const { sandbox_uid, reused } = await order(gateway, flags);
  if (flags.wait) announce(await awaitRunning(gateway, { sandbox_uid }));
  if (!flags.json) return print(sandbox_uid);
  printJson({ ...(await gateway.call('sandbox.get', { sandbox_uid, public_key: await publicKey() })), reused });
}
