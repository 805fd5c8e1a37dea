import type { Ending, JobRow } from '../../store/records/jobs';
import type { Dependencies } from '../dependencies';
import type { SaveTarget } from '../save/targets';

/** Stores how a job's command ended, before the last save of its outputs. A trial's slot is free from then on. */
export async function holdEnding(
  { store }: Dependencies,
  job: JobRow,
  ending: Ending,
  { artifact }: SaveTarget,
): Promise<void> {
  await store.files.create(artifact);
  await store.jobs.holdEnding(job, ending, artifact.id);
}
