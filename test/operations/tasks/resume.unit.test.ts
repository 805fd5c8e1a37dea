import { newId } from '../../../contract/ids';
import { resumeTask } from '../../../operations/tasks/resume';
import { CHECKPOINT } from '../../../store/tasks/checkpoints';
import { newFile, newProject, sqliteSites, useWorld } from '../../store/harness';

describe('a resume', () => {
  const world = useWorld(sqliteSites());

  test('names the trials whose checkpoints have expired', async () => {
    const { store } = world;
    const project = await store.projects.get(await newProject(store));
    const task = {
      id: newId('tsk'),
      project_id: project.id,
      name: 'sweep',
      reserve_ms: 0,
      spec: { inputs: [] },
      trials: [{}, {}, {}],
    };
    await store.tasks.create(task as never, store.calls.describe(project.id, 'task.submit', 'key', {}));
    const { db } = store as never as { db };
    for (const [number, status] of ['available', 'expired'].entries()) {
      const { id } = await newFile(store, { id: newId('chk'), kind: CHECKPOINT, project_id: project.id });
      await db.updateTable('files').set({ status }).where('id', '=', id).execute();
      await db.updateTable('trials').set({ checkpoint_id: id }).where('number', '=', number).execute();
    }
    await store.trials.unblock(task, [0, 1, 2], 'It failed.');
    const context = { store, project, workflows: { wakeTask() {} } };
    expect(await resumeTask(context as never, { task_id: task.id })).toEqual({ afresh: [1] });
  });
});
