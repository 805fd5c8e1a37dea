import { findJob, listOpenJobs } from '../../../cli/client/names';
import type { PatientClient } from '../../../cli/client/patient-client';

const sandbox_uid = `sbx_${'a'.repeat(16)}`;

/** A gateway whose one machine has jobs in these states, newest first. */
function clientWith(states: string[]) {
  const jobs = states.map((state, age) => ({ job_id: `job_${age}`, state, created_at: String(9999 - age) }));
  async function call(_tool: string, { state, limit, page = '0' }) {
    const matching = jobs.filter((job) => state === undefined || job.state === state);
    const end = Number(page) + limit;
    return { runs: matching.slice(Number(page), end), next_page: end < matching.length ? String(end) : null };
  }
  return { call } as unknown as PatientClient;
}

test('a long job is found behind a thousand later ones that have ended', async () => {
  const client = clientWith([...Array(1000).fill('succeeded'), 'running']);
  expect(await listOpenJobs(client, [{ sandbox_uid }])).toMatchObject([{ job_id: 'job_1000' }]);
  expect(await findJob(client, sandbox_uid, 'running')).toMatchObject({ job_id: 'job_1000' });
});

test('open jobs are listed beyond one page', async () => {
  const client = clientWith(['queued', ...Array(1001).fill('running')]);
  expect(await listOpenJobs(client, [{ sandbox_uid }])).toHaveLength(1002);
});
