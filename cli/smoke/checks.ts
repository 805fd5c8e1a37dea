import { createHash, randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { MervClient, ToolOutput } from '../../api/client';
import { LIMITS, MiB } from '../../contract/limits';
import { findDefinition } from '../../providers/clouds';
import { pullArtifact } from '../client/artifacts';
import { PatientClient } from '../client/patient-client';

// What `provider smoke` checks on a running machine. Each check gives what it saw, or throws what is wrong.

export interface Subject {
  client: MervClient;
  /** The machine's facts when it became ready. */
  machine: ToolOutput<'sandbox.request'> | ToolOutput<'sandbox.get'>;
  experiment_id: string;
  stop: AbortSignal;
}

/** Thrown by a check that has nothing to look at on this machine. */
export class NotApplicable extends Error {}

export const EXTENSION_SECONDS = 60;
const JOB_SECONDS = 60;
/** A backstop is an hour past the expiry, rounded up to a second. */
const USUAL_MARGIN_MS = 3_601_000;
/** A cloud may have to enable the scheduling of stops first. */
const BACKSTOP_WAIT_MS = 180_000;
const BACKSTOP_POLL_MS = 1000;

async function runToSuccess({ client, experiment_id, stop }: Subject, command: string, outputs?: string) {
  const input = { experiment_id, command, outputs, timeout_seconds: JOB_SECONDS };
  const { job_id } = await client.call('sandbox.run', input, stop);
  let job: ToolOutput<'sandbox.job'>;
  do job = await client.call('sandbox.job', { job_id, wait_seconds: LIMITS.waitSeconds, stream: 'stdout' }, stop);
  while (job.status === 'running');
  if (job.state !== 'succeeded') throw new Error(`The job ended as ${job.state} (${job.reason}).`);
  return job;
}

export async function checkJob(subject: Subject): Promise<string> {
  const marker = randomBytes(16).toString('hex');
  const job = await runToSuccess(subject, `echo ${marker}`);
  if (job.output?.text !== `${marker}\n`) throw new Error("The job's output is not what it printed.");
  return 'It succeeded, and its output came back.';
}

export async function checkGpus({ machine }: Subject): Promise<string> {
  const { gpu, gpu_count, gpus_seen = null } = machine;
  if (!gpu) throw new NotApplicable('This offer has none. Add --gpu to try one that has.');
  if (gpus_seen === null)
    throw new Error('The machine cannot count its GPUs. Check that the image setting has a driver.');
  const seen = `The machine shows ${gpus_seen} of its ${gpu_count ?? 1} GPUs.`;
  if (gpus_seen < (gpu_count ?? 1)) throw new Error(`${seen} Check the image setting.`);
  return seen;
}

export async function checkSave(subject: Subject): Promise<string> {
  const command = `mkdir smoke && head -c ${MiB} /dev/urandom >smoke/sample && sha256sum <smoke/sample`;
  const { artifact_id, output } = await runToSuccess(subject, command, 'smoke');
  if (!artifact_id) throw new Error("The job's outputs were not saved.");
  const folder = mkdtempSync(join(tmpdir(), 'merv-smoke-'));
  try {
    const { lacks } = await pullArtifact(new PatientClient(subject.client), artifact_id, [], folder);
    if (lacks) throw new Error(lacks);
    const hash = createHash('sha256')
      .update(readFileSync(join(folder, 'sample')))
      .digest('hex');
    if (!output?.text.startsWith(hash)) throw new Error('The saved file is not the one that the job wrote.');
    return 'A file of 1 MiB was saved, and came back whole.';
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** The service shows only a backstop that the machine or its cloud has confirmed. This does not wait for it to come. */
export async function checkBackstop(subject: Subject): Promise<string> {
  const { client, machine, experiment_id, stop } = subject;
  if (!findDefinition(machine.provider ?? '')?.backstop) {
    throw new NotApplicable('Nothing ends a machine of this provider while the service is off.');
  }
  const first = await awaitBackstop(
    subject,
    'No backstop could be set.',
    (at, expiry) => at - expiry <= USUAL_MARGIN_MS,
  );
  const isHeldByLimit = first.at - first.expiry < USUAL_MARGIN_MS - EXTENSION_SECONDS * 1000;
  if (isHeldByLimit) return 'It is set for when a spend limit would be passed, so its moving was not tried.';
  await client.call('sandbox.extend', { experiment_id, seconds: EXTENSION_SECONDS }, stop);
  await awaitBackstop(subject, 'The backstop did not move with an extension.', (at) => at > first.at);
  return 'It is set an hour past the expiry, and moved with an extension.';
}

async function awaitBackstop(
  { client, experiment_id, stop }: Subject,
  failure: string,
  isAsWanted: (at: number, expiry: number) => boolean,
): Promise<{ at: number; expiry: number }> {
  for (const deadline = Date.now() + BACKSTOP_WAIT_MS; Date.now() < deadline; ) {
    const { backstop_at, expires_at, status } = await client.call('sandbox.get', { experiment_id }, stop);
    if (status !== 'running') throw new Error('The machine ended meanwhile.');
    const [at, expiry] = [Date.parse(backstop_at ?? ''), Date.parse(expires_at ?? '')];
    if (isAsWanted(at, expiry)) return { at, expiry };
    await sleep(BACKSTOP_POLL_MS, undefined, { signal: stop });
  }
  throw new Error(`${failure} The service's log may say why.`);
}
