import { outcomeFromReceipt, unknownOutcome } from '../../contract/job';
import { LIMITS } from '../../contract/limits';
import { jobDraft, newJob, newProject, rent, type World } from './harness';

export function jobsSuite(world: World) {
  test("a job's end awaits its announcement only where there is a webhook", async () => {
    const { jobs, secrets } = world.store;
    const [hooked, plain] = [await newJob(world.store), await newJob(world.store)];
    await secrets.setWebhook(hooked.project_id, { url: 'http://127.0.0.1:1', secret: 's' });
    for (const job of [hooked, plain]) await jobs.finish(job, { ...outcomeFromReceipt('exit', 0), finished_at: 1 });
    expect(await jobs.listUnannounced(9)).toMatchObject([{ id: hooked.id }]);
    await jobs.markAnnounced(hooked.id);
    expect(await jobs.listUnannounced(9)).toEqual([]);
  });

  test('the last end of a copy, or of a command that never started, is found among the other jobs', async () => {
    const { jobs } = world.store;
    const project_id = await newProject(world.store);
    const sandbox_uid = 'sbx_copies';
    const endJob = async (kind, started_at, finished_at) => {
      const { id } = await jobs.propose({ ...jobDraft(project_id), sandbox_uid, kind });
      await jobs.accept({ id, sandbox_uid });
      await jobs.finish(await jobs.get(id), { ...outcomeFromReceipt('exit', 0), started_at, finished_at });
    };
    expect(await jobs.findLastEndUnknownToMachine(sandbox_uid)).toBeNull();
    await endJob('copy_in', 1, 20);
    await endJob('copy_out', 1, 10);
    await endJob('run', 1, 30);
    expect(await jobs.findLastEndUnknownToMachine(sandbox_uid)).toBe(20);
    await endJob('run', undefined, 25);
    expect(await jobs.findLastEndUnknownToMachine(sandbox_uid)).toBe(25);
  });

  test('a job is shown only once accepted, and only to its project', async () => {
    const { jobs } = world.store;
    const project_id = await newProject(world.store);
    const job = await jobs.propose(jobDraft(project_id));
    await expect(jobs.get(job.id, project_id)).rejects.toMatchObject({ code: 'not_found' });
    expect((await jobs.list({ project_id }, { limit: 9 })).items).toEqual([]);
    await jobs.accept(job);
    expect(await jobs.withdraw(job.id)).toBe(false);
    expect(await jobs.get(job.id, project_id)).toMatchObject({ state: 'queued', exit_code: null });
    await expect(jobs.get(job.id, 'prj_other')).rejects.toMatchObject({ code: 'not_found' });
  });

  test('one idempotency key makes one job, and a withdrawn job frees its key', async () => {
    const project_id = await newProject(world.store);
    const call = world.store.calls.describe(project_id, 'sandbox.run', 'k', { command: 'true' });
    const stores = [world.store, world.other, world.store, world.other];
    const made = await Promise.all(stores.map(({ jobs }) => jobs.propose(jobDraft(project_id), call)));
    expect(made).toEqual(Array(4).fill(made[0]));
    expect(await world.store.jobs.listUnfinished({ project_id, sandbox_uid: 'sbx_1' })).toHaveLength(1);
    expect(await world.store.jobs.withdraw(made[0].id)).toBe(true);
    await world.store.calls.release(call, made[0]);
    expect(await world.other.calls.find(call)).toBeUndefined();
  });

  test('a machine takes no more unfinished jobs than the limit', async () => {
    const project = await newProject(world.store);
    for (let i = 1; i < LIMITS.jobsPerMachine; i++) await world.store.jobs.propose(jobDraft(project));
    const last = await Promise.allSettled(
      [world.store, world.other].map(({ jobs }) => jobs.propose(jobDraft(project))),
    );
    expect(last.filter(({ status }) => status === 'rejected')).toMatchObject([{ reason: { code: 'rate_limited' } }]);
  });

  test('merv_run launches, however many, leave that room to other jobs', async () => {
    const { jobs } = world.store;
    const project = await newProject(world.store);
    for (let i = 0; i < LIMITS.jobsPerMachine; i++) await jobs.adopt(jobDraft(project, { kind: 'merv_run' }), 1);
    const job = jobDraft(project);
    expect(await jobs.propose(job)).toMatchObject({ id: job.id });
  });

  test('a terminal state never changes, and the environment is forgotten', async () => {
    const { jobs } = world.store;
    const job = await newJob(world.store, undefined, { env: { TOKEN: 't' } });
    expect(world.other.jobSecrets.unsealEnv(job)).toEqual({ TOKEN: 't' });
    await jobs.finish(job, { ...outcomeFromReceipt('exit', 3), started_at: 1, finished_at: 2 });
    await jobs.finish(job, { ...outcomeFromReceipt('exit', 0), finished_at: 9 });
    await jobs.markRunning(job, 5);
    await jobs.askCancel(job);
    const ended = { state: 'failed', exit_code: 3, started_at: 1, finished_at: 2, cancel_asked: 0, sealed_env: null };
    expect(await jobs.get(job.id)).toMatchObject(ended);
  });

  test('an unknown ending interrupts the experiment once, until it is retried', async () => {
    const { experiments, projects } = world.store;
    const project = await newProject(world.store, { require_approval: true });
    const gate = async () => experiments.requireExecution(await projects.get(project), 'e');
    await expect(gate()).rejects.toMatchObject({ details: { status: 'planned' } });
    await experiments.transition(project, 'e', 'approve', null);
    const job = await newJob(world.store, project, { experiment_id: 'e' });
    const ending = { ...unknownOutcome('machine_lost'), finished_at: 1 };
    await Promise.all([world.store, world.other].map(({ jobs }) => jobs.finish(job, ending)));
    await expect(gate()).rejects.toMatchObject({ code: 'execution_not_allowed', details: { status: 'interrupted' } });
    await experiments.transition(project, 'e', 'retry_running', 'It wrote no checkpoint.');
    await gate();
    const events = await experiments.events(project, 'e', 9);
    expect(events.map(({ type }) => type)).toEqual(['created', 'approve', 'interrupted', 'retry_running']);
  });

  test("a launch is adopted once, and is listed for its machine's experiment", async () => {
    const project_id = await newProject(world.store);
    const { uid: sandbox_uid } = await rent(world.store, project_id, { experiment: 'e' });
    const own = await newJob(world.store, project_id, { sandbox_uid, experiment_id: 'e' });
    await newJob(world.store, project_id, { sandbox_uid, experiment_id: 'f' });
    const launch = () => jobDraft(project_id, { sandbox_uid, kind: 'merv_run', label: 'sweep' });
    const [first, second] = await Promise.all([world.store, world.other].map(({ jobs }) => jobs.adopt(launch(), 7)));
    expect(second.id).toBe(first.id);
    const { items } = await world.store.jobs.list({ project_id, experiment_id: 'e' }, { limit: 9 }, true);
    expect(items.map(({ id }) => id)).toEqual([first.id, own.id]);
  });

  test('any text comes back as it was given', async () => {
    const text = `'; drop table jobs; -- $1 ? \\ \0 \uffff0 \uffff\0 é 🚀\r\n`;
    const project_id = await newProject(world.store);
    await newJob(world.store, project_id, { command: text, experiment_id: text });
    const { items } = await world.other.jobs.list({ project_id, experiment_id: text }, { limit: 9 });
    expect(items).toMatchObject([{ command: text, experiment_id: text }]);
  });
}
