import { MervClient, Refusal, type ToolOutput } from 'merv-sandboxes';

// Compiled against the built package by client.test.ts, and never run. An unneeded expectation is itself an error.
export async function use(client = new MervClient({ url: '', apiKey: '' })): Promise<ToolOutput<'sandbox.job'>> {
  const job = await client.call('sandbox.run', { sandbox_uid: 'a', command: 'true' });
  job.exit_code satisfies number | null;
  new Refusal('not_found', '').code satisfies string;
  // @ts-expect-error: no such tool
  await client.call('sandbox.rnu', {});
  // @ts-expect-error: the command is required
  await client.call('sandbox.run', { sandbox_uid: 'a' });
  // @ts-expect-error: no such input
  await client.call('sandbox.list', { staus: 'running' });
  // @ts-expect-error: no such status
  await client.call('sandbox.list', { status: 'asleep' });
  // @ts-expect-error: no such field in the reply
  job.exitCode;
  // @ts-expect-error: it may be null
  job.exit_code satisfies number;
  return client.call('sandbox.job', { job_id: job.job_id });
}
