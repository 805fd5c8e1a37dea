import { outcomeFromReceipt, unknownOutcome } from '../../contract/job';
import {
  FIRST_JOB_STAGE,
  JOB_EVENTS,
  JOB_STAGES,
  JOB_TRANSITIONS,
  type JobEvent,
  type JobStage,
} from '../../contract/job-stages';
import { jobStage } from '../../store/records/job-stages';
import type { JobRow } from '../../store/records/jobs';
import { jobDraft, newProject, type World } from './harness';

/** Each way to reach a stage. A stage that can be reached in two ways has different columns after each. */
const ROUTES: [JobStage, JobEvent[]][] = [
  ['proposed', []],
  ['queued', ['accept']],
  ['running', ['accept', 'start']],
  ['saving', ['accept', 'hold_ending']],
  ['saving', ['accept', 'start', 'hold_ending']],
  ['ended', ['accept', 'finish']],
  ['ended', ['accept', 'start', 'hold_ending', 'finish']],
  ['withdrawn', ['withdraw']],
];

export function jobStagesSuite(world: World) {
  // Every write carries another time, so that a row shows whether a repeated event was written.
  let time = 0;
  const ending = () => ({ ...outcomeFromReceipt('exit', 0), finished_at: ++time });
  const send: Record<JobEvent, (job: JobRow) => Promise<unknown>> = {
    accept: (job) => world.store.jobs.accept(job),
    withdraw: (job) => world.store.jobs.withdraw(job.id),
    start: (job) => world.store.jobs.markRunning(job, ++time),
    hold_ending: (job) => world.store.jobs.holdEnding(job, ending(), 'art_1'),
    finish: (job) => world.store.jobs.finish(job, ending()),
    ask_cancel: (job) => world.store.jobs.askCancel(job),
  };

  async function propose(more = {}) {
    const { id } = await world.store.jobs.propose(jobDraft(await newProject(world.store), more));
    return world.store.jobs.get(id);
  }

  test('a job enters proposed, or running if merv_run started it', async () => {
    const proposed = await propose();
    const adopted = await world.store.jobs.adopt(jobDraft(proposed.project_id, { kind: 'merv_run' }), 1);
    expect({ propose: jobStage(proposed), adopt: jobStage(adopted) }).toEqual(FIRST_JOB_STAGE);
  });

  test('the cases below reach every stage', () => {
    expect(new Set(ROUTES.map(([stage]) => stage))).toEqual(new Set(JOB_STAGES));
  });

  describe.each(ROUTES)('a job that is %s after %j', (stage, route) => {
    for (const event of JOB_EVENTS) {
      const next = JOB_TRANSITIONS[stage][event];

      test(next ? `is ${next} after ${event}` : `is not changed by ${event}`, async () => {
        // The row that is passed in stays the proposed one: the store must go by what is stored.
        const job = await propose();
        for (const step of route) await send[step](job);
        const before = await world.other.jobs.find(job.id);
        expect(jobStage(before)).toBe(stage);

        await send[event](job);
        const after = await world.other.jobs.find(job.id);
        expect(jobStage(after)).toBe(next ?? stage);
        if (next) expect(after).not.toEqual(before);
        else expect(after).toEqual(before);
      });
    }
  });

  test('when accepting and withdrawing race, the job is either kept or reported as withdrawn', async () => {
    for (let round = 0; round < 10; round++) {
      const job = await propose();
      const [kept, withdrawn] = await Promise.all([
        world.store.jobs.ensureAccepted(job),
        world.other.jobs.withdraw(job.id),
      ]);
      expect(jobStage(kept)).toBe(withdrawn ? 'withdrawn' : 'queued');
    }
  });

  test('a job that its lease never accepted cannot interrupt its experiment', async () => {
    const { experiments, jobs, projects } = world.store;
    const job = await propose({ experiment_id: 'e' });
    await experiments.use(await projects.get(job.project_id), 'e');
    await jobs.finish(job, { ...unknownOutcome('machine_lost'), finished_at: 1 });
    expect(await experiments.get(job.project_id, 'e')).toMatchObject({ status: 'running' });
  });
}
