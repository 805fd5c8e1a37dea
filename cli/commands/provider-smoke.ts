import { randomBytes } from 'node:crypto';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { MervClient, type ToolOutput } from '../../api/client';
import { errorMessage } from '../../contract/errors';
import type { Offer } from '../../contract/offer';
import { Keys } from '../../machine/ssh/keys';
import { connect } from '../client/connection';
import { isOutage } from '../client/patient-client';
import { stopRequested } from '../service/signals';
import { checkBackstop, checkGpus, checkJob, checkSave, EXTENSION_SECONDS } from '../smoke/checks';
import { hideIdentifiers, SmokeReport } from '../smoke/report';

interface SmokeOptions {
  yes?: boolean;
  gpu?: string;
  region?: string;
  project?: string;
}
type Machine = ToolOutput<'sandbox.request'> | ToolOutput<'sandbox.get'>;
type PricedOffer = Offer & { price_usd_per_hour: number };

/** Enough for the longest boot that is waited for, and the checks, one of which adds its last minute. */
const LEASE_MINUTES = 45;
const DELETION_MINUTES = 15;
const WAIT_SECONDS = 10;
const RETRY_PAUSE_MS = 2000;

/** A short test can cost less than a cent, which should not read as free. */
const formatUsd = (amount: number): string => `$${amount.toFixed(amount > 0 && amount < 0.01 ? 4 : 2)}`;

/** Goes through the running service, so that its limits hold and it deletes the machine even if this command dies. */
export async function runSmoke(provider: string, options: SmokeOptions): Promise<void> {
  const connection = connect({ admin: !!options.project }).options;
  const client = new MervClient({ ...connection, projectId: options.project });
  const offer = await findCheapest(client, provider, options);
  const price = offer.price_usd_per_hour;
  console.log(
    `The cheapest offer at ${offer.provider} is ${offer.instance_type}${offer.region ? ` in ${offer.region}` : ''}, ` +
      `at ${formatUsd(price)} an hour.\nIt is released as soon as it has been checked. Its lease is at most ${LEASE_MINUTES} minutes, ` +
      `which would cost ${formatUsd((price * LEASE_MINUTES) / 60)}. A cloud may round the time up.`,
  );
  if (!options.yes && !(await askOnStdin('Rent it? [y/N] ')))
    throw new Error('Nothing was rented. Answer y, or add --yes.');

  const interrupt = new AbortController();
  void stopRequested().then(() => interrupt.abort(new Error('Interrupted.')));
  // The experiment finds the machine again even if the request's reply is lost.
  const experiment_id = `smoke-${randomBytes(6).toString('hex')}`;
  const report = new SmokeReport(offer);
  await rentAndCheck(client, offer, experiment_id, interrupt.signal, report);
  const isDeleted = await report.check('Deletion', () => releaseAndConfirm(client, experiment_id));
  console.log(`\nThis report holds no key, so you can paste it into a bug report:\n\n${report}\n`);

  if (!isDeleted) {
    throw new Error(
      "A machine may still bill. The service deletes it once it can. Check the cloud's console, " +
        `and: merv-sandboxes call sandbox.get '{"experiment_id": "${experiment_id}"}'`,
    );
  }
  const [failure] = report.failures;
  if (failure) throw new Error(`${offer.provider} did not pass. ${hideIdentifiers(failure)}`);
  if (interrupt.signal.aborted) throw new Error('Interrupted.');
  console.log(`${offer.provider} passed.`);
}

/** One failed check does not keep the others from running, since the machine has been paid for. */
async function rentAndCheck(
  client: MervClient,
  offer: PricedOffer,
  experiment_id: string,
  stop: AbortSignal,
  report: SmokeReport,
): Promise<void> {
  let machine: Machine | undefined;
  await report.check('Boot', async () => {
    machine = await rentAndAwaitBoot(client, offer, experiment_id, stop);
    return 'The machine came up, and was set up.';
  });
  if (!machine) return;
  const subject = { client, machine, experiment_id, stop };
  // The backstop comes before the save, because a job with outputs puts it off by a day.
  const checks = [
    ['Job', checkJob],
    ['GPUs', checkGpus],
    ['Backstop', checkBackstop],
    ['Save', checkSave],
  ] as const;
  for (const [name, check] of checks) {
    if (!stop.aborted) await report.check(name, () => check(subject));
  }
}

async function findCheapest(client: MervClient, provider: string, { gpu, region }: SmokeOptions): Promise<PricedOffer> {
  const { options, errors, hint } = await client.call('sandbox.options', { provider, gpu, region, limit: 1 });
  const [offer] = options;
  if (!offer) throw new Error(errors[0]?.message ?? hint);
  const { available, price_usd_per_hour } = offer;
  if (!available || price_usd_per_hour === null)
    throw new Error(`${offer.provider} has no such offer in stock with a known price. Try again later.`);
  return { ...offer, price_usd_per_hour };
}

/** Unlike a prompt, this also takes its answer from a pipe. */
async function askOnStdin(question: string): Promise<boolean> {
  process.stdout.write(question);
  for await (const line of createInterface({ input: process.stdin })) return /^y(es)?$/i.test(line.trim());
  return false;
}

async function rentAndAwaitBoot(
  client: MervClient,
  offer: PricedOffer,
  experiment_id: string,
  stop: AbortSignal,
): Promise<Machine> {
  // Ctrl-C does not cut this call short, or the clean-up could look for the machine before it is admitted.
  let machine: Machine = await client.call('sandbox.request', {
    // The service runs the job, so nobody needs the private half.
    public_key: new Keys(randomBytes(32).toString('hex')).service(experiment_id).publicKey,
    provider: offer.provider,
    instance_type: offer.instance_type,
    region: offer.region ?? undefined,
    time_limit: LEASE_MINUTES * 60 - EXTENSION_SECONDS,
    experiment_id,
  });
  if ((machine.price_usd_per_hour ?? Number.POSITIVE_INFINITY) > offer.price_usd_per_hour)
    throw new Error('The price has risen since it was shown.');
  const show = createPhasePrinter();
  while (machine.status === 'provisioning') {
    show(machine);
    machine = await client.call('sandbox.get', { experiment_id, wait_seconds: WAIT_SECONDS }, stop);
  }
  if (machine.status !== 'running')
    throw new Error(`The machine ended (${machine.end_reason}). ${machine.detail ?? ''}`);
  show(machine);
  return machine;
}

/** `terminated` is the cloud's word that the machine, and each key, disk and address made for it, is gone. */
async function releaseAndConfirm(client: MervClient, experiment_id: string): Promise<string> {
  const deadline = Date.now() + DELETION_MINUTES * 60_000;
  const show = createPhasePrinter();
  let wait_seconds = 0;
  while (Date.now() < deadline) {
    try {
      const machine = await client.call('sandbox.get', { experiment_id, wait_seconds });
      if (machine.status === 'none') return 'Nothing was rented.';
      if (machine.written_off) throw new Error('It was written off before the cloud confirmed its deletion.');
      if (machine.status === 'terminated')
        return `The cloud confirms that nothing is left. It cost ${formatUsd(machine.cost_usd ?? 0)}.`;
      if (machine.status === 'cleanup_pending') {
        show(machine);
        wait_seconds = WAIT_SECONDS;
      } else await client.call('sandbox.release', { experiment_id, confirm_retained: true });
    } catch (error) {
      if (!isOutage(error)) throw error;
      show({ sandbox_uid: experiment_id, phase: 'waiting', detail: errorMessage(error) });
      await sleep(RETRY_PAUSE_MS);
    }
  }
  throw new Error(`The cloud has not confirmed the deletion in ${DELETION_MINUTES} minutes.`);
}

/** Prints a machine's phase whenever it changes. */
function createPhasePrinter(): (machine: { sandbox_uid?: string; phase?: string; detail?: string | null }) => void {
  let last = '';
  return ({ sandbox_uid, phase, detail }) => {
    const line = `${sandbox_uid}: ${phase}${detail ? `. ${detail}` : ''}`;
    if (line !== last) console.log(line);
    last = line;
  };
}
