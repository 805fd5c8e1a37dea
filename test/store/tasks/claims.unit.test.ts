import { newId } from '../../../contract/ids';
import { jobDraft, newProject, sqliteSites, useWorld } from '../harness';

describe("when two callers launch a trial's claim, and one is refused", () => {
  const world = useWorld(sqliteSites());

  async function claimTrial() {
    const { store } = world;
    const project_id = await newProject(store);
    const task = { id: newId('tsk'), project_id, name: 'sweep', reserve_ms: 0, spec: { inputs: [] }, trials: [{}] };
    await store.tasks.create(task, store.calls.describe(project_id, 'task.submit', 'key', {}));
    const trial = await store.trials.claim(task, 0, { uid: 'sbx_1', slots: 1 });
    return { store, task, trial, job: jobDraft(project_id, { id: trial.claimed_job_id, task_id: task.id, trial: 0 }) };
  }

  test('the claim stands if the other has stored its job', async () => {
    const { store, task, trial, job } = await claimTrial();
    await store.jobs.propose(job);
    await store.trials.dropClaim(task, trial);
    expect(await store.trials.get(task.id, 0)).toMatchObject({ claimed_job_id: job.id, slot: 0 });
  });

  test('the other can store no job once the claim is dropped', async () => {
    const { store, task, trial, job } = await claimTrial();
    await store.trials.dropClaim(task, trial);
    await expect(store.jobs.propose(job)).rejects.toMatchObject({ code: 'not_running' });
    expect(await store.jobs.find(job.id)).toBeUndefined();
  });
});
