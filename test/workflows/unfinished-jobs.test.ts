import { MockActivityEnvironment } from '@temporalio/testing';
import { newId } from '../../contract/ids';
import { outcome } from '../support/story';
import { until } from '../support/until';
import { MINUTE, skippingWorld } from './skipping-world';

/** As far as a gateway gets with `sandbox.run` before it asks the lease. */
async function stored({ agent, store }, sandbox_uid: string) {
  const id = newId('job');
  const job = { id, project_id: agent.projectId, sandbox_uid, experiment_id: null, label: id, name: id };
  await store.jobs.propose({ ...job, kind: 'run', command: 'true', spec: {} });
  return id;
}

/** And as far as the lease's answer, which it did not live to note. */
async function takenOn(world, sandbox_uid: string) {
  const job_id = await stored(world, sandbox_uid);
  await world.handle(sandbox_uid).executeUpdate('run', { args: [{ job_id, copy: false }] });
  await until(() => world.handle(job_id).describe());
  return job_id;
}

const answered = async ({ agent }, sandbox_uid: string) =>
  (await agent.call('sandbox.run', { sandbox_uid, command: 'true' })).job_id;

const delayed = () => Promise.reject(new Error('The launch is delayed.'));

test.each([
  ['whose caller was answered', answered],
  ['whose gateway died', takenOn],
])('a job %s is work while it waits for its launch: the lease extends itself, and is not idle', (_, submit) => {
  let held = true;
  const wrap = (real) => ({
    launchJob: (id) => (held ? delayed() : real.launchJob(id)),
    // A machine's own clock is not skipped.
    lookAtWork: async (uid) => ({ ...(await real.lookAtWork(uid)), idleSeconds: 3600 }),
  });
  return skippingWorld(
    async (world) => {
      const { agent, get, skip, nudge, suggestIdle } = world;
      const { sandbox_uid } = await agent.rent({ time_limit: 120, auto_extend: true, idle_timeout_seconds: 60 });
      const job_id = await submit(world, sandbox_uid);
      await skip(2.5 * MINUTE);
      await suggestIdle(sandbox_uid);
      expect(await get(sandbox_uid)).toMatchObject({ status: 'running' });
      held = false;
      await skip(MINUTE / 4);
      await until(async () => (await nudge({ job_id })).state === 'succeeded');
    },
    { wrap },
  );
});

test('a job whose gateway died voids a checklist, is on the next, and is work for only 30 minutes if never launched', () => {
  let lookAtWork;
  const wrap = (real) => {
    lookAtWork = (uid: string) => new MockActivityEnvironment().run(real.lookAtWork, uid);
    // No launch comes to note the job's acceptance.
    return { launchJob: delayed };
  };
  return skippingWorld(
    async (world) => {
      const { agent, store } = world;
      const { sandbox_uid } = await agent.rent();
      await agent.call('sandbox.release', { sandbox_uid });
      const job_id = await takenOn(world, sandbox_uid);
      const reply = await agent.call('sandbox.release', { sandbox_uid, confirm_retained: true });
      expect(reply).toMatchObject({
        status: 'confirmation_required',
        checklist: [{ running_jobs: [{ job_id }] }],
      });

      const job = await store.jobs.get(job_id, agent.projectId);
      const isBusyAfter = async (ms: number) => {
        jest.spyOn(store.jobs, 'listUnfinished').mockResolvedValue([{ ...job, created_at: Date.now() - ms }]);
        return (await lookAtWork(sandbox_uid)).busy;
      };
      expect([await isBusyAfter(25 * MINUTE), await isBusyAfter(31 * MINUTE)]).toEqual([true, false]);
    },
    { wrap },
  );
});

test('when its machine goes unread, each job that a lease took on is closed and announced, and no other is kept', () => {
  let held = false;
  const wrap = (real) => ({ finishWork: async () => {}, launchJob: (id) => (held ? delayed() : real.launchJob(id)) });
  return skippingWorld(
    async (world) => {
      const { agent, store, handle, workflows } = world;
      const { sandbox_uid } = await agent.rent();
      const sleeping = async () => {
        const { job_id } = await agent.call('sandbox.run', { sandbox_uid, command: 'sleep 600' });
        return (await agent.call('sandbox.job', { job_id, after: 'at-queued', wait_seconds: 30 })).job_id;
      };
      const [followed, orphaned] = [await sleeping(), await sleeping()];
      await handle(orphaned).terminate();
      held = true;
      const [unnoted, neverOffered] = [await takenOn(world, sandbox_uid), await stored(world, sandbox_uid)];

      const deliver = jest.spyOn(workflows, 'startWebhookDelivery');
      jest.spyOn(workflows, 'signalJob').mockRejectedValueOnce(new Error('Temporal is down.'));
      await handle(sandbox_uid).signal('release');
      await agent.waitFor(sandbox_uid, 'terminated');
      held = false;

      const taken = [followed, orphaned, unnoted].sort();
      const { runs } = await agent.call('sandbox.runs', { sandbox_uid });
      expect(runs.map(({ job_id }) => job_id).sort()).toEqual(taken);
      expect(runs.map(outcome)).toEqual(taken.map(() => ['failed', 'unknown', null, 'lease_ended']));
      expect(await store.jobs.find(neverOffered)).toBeUndefined();
      const announced = () => new Set(deliver.mock.calls.map(([{ data }]) => data.job_id).filter(Boolean));
      await until(() => expect([...announced()].sort()).toEqual(taken), 30_000);
      await until(async () => (await handle(followed).describe()).status.name === 'COMPLETED');
    },
    { rules: { webhook_url: 'http://127.0.0.1:1/never-called' }, wrap },
  );
});

test('the sweep announces a job whose worker and workflow both died just after its outcome was stored', () =>
  skippingWorld(
    async (world) => {
      const { store, workflows, handle, agent } = world;
      const { sandbox_uid } = await agent.rent();
      const deliver = jest.spyOn(workflows, 'startWebhookDelivery').mockRejectedValue(new Error('The worker died.'));
      const { job_id } = await agent.run(sandbox_uid, 'exit 3');
      await until(() => deliver.mock.calls.length > 0);
      await handle(job_id).terminate();

      deliver.mockReset().mockResolvedValue(undefined);
      await workflows.client.workflow.execute('sweepWorkflow', { workflowId: 'sweep', taskQueue: 'merv' });
      expect(deliver.mock.calls[0]).toMatchObject([{ type: 'job.finished', data: { job_id, exit_code: 3 } }]);
      expect(await store.jobs.listUnannounced(9)).toEqual([]);
    },
    { rules: { webhook_url: 'http://127.0.0.1:1/never-called' } },
  ));
