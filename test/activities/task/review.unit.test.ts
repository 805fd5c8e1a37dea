import { viewTask } from '../../../activities/task/review';
import { newId } from '../../../contract/ids';
import { newProject, rent, sqliteSites, terminate, useWorld } from '../../store/harness';

describe('a trial that waits for the proof that its last attempt is dead', () => {
  const world = useWorld(sqliteSites());

  test('wants a slot as soon as the proof is there, also before its block is lifted', async () => {
    const { store } = world;
    const project_id = await newProject(store);
    const spec = { inputs: [], filters: {} };
    const task = { id: newId('tsk'), project_id, name: 'sweep', reserve_ms: 0, spec, trials: [{}] };
    await store.tasks.create(task, store.calls.describe(project_id, 'task.submit', 'key', {}));
    const { uid } = await rent(store, project_id);
    await store.db.updateTable('trials').set({ blocked_by: uid }).execute();
    expect((await viewTask({ store }, task.id)).demand).toBe(0);

    await terminate(store, uid, { reason: 'machine_lost' });
    await store.db.updateTable('leases').set({ task_id: task.id }).execute();
    expect((await viewTask({ store }, task.id)).demand).toBe(1);
  });
});
