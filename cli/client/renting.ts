import { randomUUID } from 'node:crypto';
import type { ToolOutput } from '../../api/client';
import type { Snapshot } from '../../contract/lease';
import { admittedPrice } from '../../contract/market';
import { literalWarning } from '../../machine/files/paths';
import type { FilterFlags, LeaseFlags } from '../flags';
import { formatGpus, formatOfferRate, shortList, timeUntil } from '../output/format';
import { note, setInterruptMessage, showProgress, stopProgress } from '../output/terminal';
import { ensurePublicKey } from './login';
import type { Target } from './names';
import type { PatientClient } from './patient-client';
import { applySafeguards } from './safeguards';
import type { RunningMachine } from './waiting';

const toMebibytes = (gigabytes: number | undefined): number | undefined => gigabytes && Math.round(gigabytes * 1024);

/** The filters, in the names and units of the tools. */
export const toOfferFilters = (flags: FilterFlags) => ({
  provider: flags.provider,
  region: flags.region,
  gpu: flags.gpu,
  gpu_count: flags.gpus,
  gpu_memory: toMebibytes(flags.gpuMemory),
  cpu: flags.cpus,
  memory: toMebibytes(flags.memory),
  disk_gb: flags.disk && Math.ceil(flags.disk),
  market: flags.market,
});

/** Whether any flag says what kind of machine to rent. */
export function describesMachine(flags: LeaseFlags): boolean {
  const values = [flags.type, flags.maxPrice, ...Object.values(toOfferFilters(flags))];
  return values.some((value) => value !== undefined);
}

/**
 * Orders a machine, or finds the experiment's live one and applies the flags to that. `forNewMachine` overrides them
 * only in an order. It does not wait for the boot.
 */
export async function orderMachine(
  client: PatientClient,
  given: LeaseFlags,
  forNewMachine: LeaseFlags = {},
): Promise<Target & { reused: boolean }> {
  const flags = { ...given, ...forNewMachine };
  const request = {
    ...toOfferFilters(flags),
    public_key: await ensurePublicKey(),
    instance_type: flags.type,
    select: flags.type === undefined ? ('cheapest' as const) : undefined,
    max_price_usd_per_hour: flags.maxPrice,
    experiment_id: flags.experiment,
    additional: flags.additional,
    time_limit: flags.for,
    auto_extend: flags.autoExtend,
    idle_timeout_seconds: flags.idle,
    retain: flags.retain,
    save_every_seconds: flags.saveEvery,
    wait_for_capacity_seconds: flags.waitForCapacity,
    image: flags.image,
    registry_secret: flags.registrySecret,
    idempotency_key: randomUUID(),
  };
  const warning = literalWarning(flags.retain);
  if (warning) note(warning);
  // The client repeats calls only once the gateway has answered one, and the order's reply must not be lost.
  await client.call('sandbox.list', { limit: 1 });
  setInterruptMessage('A machine may have been ordered. `merv-sandboxes ls` shows it.');
  showProgress('Ordering a machine');
  const reply = await client.call('sandbox.request', request);
  stopProgress();

  const { sandbox_uid, reused = false } = reply;
  if (!sandbox_uid) {
    const providers = [...new Set(reply.options?.map(({ provider }) => provider))];
    if (providers.length > 1) throw new Error(`Nothing was rented. Choose a --provider: ${shortList(providers)}.`);
    throw new Error(reply.hint);
  }
  if (reused) await adoptMachine(client, reply as Snapshot, given);
  else note(describeOrder(reply));
  setInterruptMessage(`${sandbox_uid} goes on. End it with: merv-sandboxes release ${sandbox_uid}`);
  return { sandbox_uid, experiment_id: flags.experiment, reused };
}

/** Refuses a machine that is not what was asked for, and gives one that is the safeguards that were asked for. */
async function adoptMachine(client: PatientClient, machine: Snapshot, flags: LeaseFlags): Promise<void> {
  const has = `The experiment has ${machine.sandbox_uid} (${describeOffer(machine)})`;
  const unmet = await listUnmetFlags(machine, flags);
  if (unmet.length > 0) {
    throw new Error(`${has}, which does not fit ${unmet.join(', ')}. Add --additional to rent another, or release it.`);
  }
  note(`${has}, which is used. --additional rents another.`);
  if (flags.for !== undefined) note('--for does not change its lease. Add time with `merv-sandboxes extend`.');
  await applySafeguards(client, { sandbox_uid: machine.sandbox_uid }, flags);
}

const FILTER_FLAGS = {
  provider: '--provider',
  region: '--region',
  gpu: '--gpu',
  gpu_count: '--gpus',
  gpu_memory: '--gpu-memory',
  cpu: '--cpus',
  memory: '--memory',
  disk_gb: '--disk',
  market: '--market',
};

async function listUnmetFlags(machine: Snapshot, flags: LeaseFlags): Promise<string[]> {
  // These load every cloud's definition, which a quick command should wait for only if it needs one.
  const { matchesFilters, sameName } = await import('../../providers/catalog');
  const { findDefinition } = await import('../../providers/clouds');
  const { type, maxPrice, provider } = flags;
  const filters = { ...toOfferFilters(flags), provider: provider && (findDefinition(provider)?.name ?? provider) };
  const offer = { ...machine, available: true };
  const unmet = (Object.keys(FILTER_FLAGS) as (keyof typeof FILTER_FLAGS)[])
    .filter((name) => !matchesFilters(offer, { [name]: filters[name] }))
    .map((name) => FILTER_FLAGS[name]);
  if (type !== undefined && !sameName(machine.instance_type, type)) unmet.push('--type');
  if (maxPrice !== undefined && (admittedPrice(machine) ?? Infinity) > maxPrice) unmet.push('--max-price');
  return unmet;
}

const describeOffer = (machine: Partial<Snapshot>): string =>
  `${machine.instance_type} on ${machine.provider} at ${formatOfferRate(machine)}`;

function describeOrder(reply: ToolOutput<'sandbox.request'>): string {
  const { sandbox_uid, expires_at } = reply;
  if (expires_at === null) return `${sandbox_uid} waits for capacity, at no cost: ${describeOffer(reply as Snapshot)}.`;
  return `Ordered ${sandbox_uid}: ${describeOffer(reply as Snapshot)}.`;
}

export async function noteBackstop({
  backstop_at,
  provider = '',
}: Partial<Pick<Snapshot, 'backstop_at' | 'provider'>>): Promise<void> {
  if (!backstop_at) return;
  const { findDefinition } = await import('../../providers/clouds');
  const parts = findDefinition(provider)?.backstop?.leavesBilling;
  const when = `in ${timeUntil(backstop_at)}, at ${backstop_at}`;
  const fate = parts ? `stops ${when}, but the bill for its ${parts} goes on` : `ends itself ${when}`;
  note(`If the service is off, it ${fate}.`);
}

export async function announceRunning(machine: RunningMachine): Promise<void> {
  const { sandbox_uid, instance_type, provider, gpus_seen, gpu_count, expires_at } = machine;
  const offer = `${formatGpus(machine) ?? instance_type} on ${provider} at ${formatOfferRate(machine)}`;
  const timeLeft = expires_at ? ` Its lease has ${timeUntil(expires_at)} left.` : '';
  note(`${sandbox_uid} is running: ${offer}.${timeLeft}`);
  await noteBackstop(machine);
  const lacksGpus = gpus_seen !== null && gpus_seen < (gpu_count ?? 0);
  if (lacksGpus) note(`Warning: it shows ${gpus_seen} of the ${gpu_count} GPUs that are paid for.`);
}
