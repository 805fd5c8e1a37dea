import { type RawBuilder, type SqlBool, sql } from 'kysely';
import { type JobEvent, type JobStage, stagesAllowing } from '../../contract/job-stages';
import type { Tables } from '../db/tables';

// A job's stage has no column of its own. This file reads it from the row, once in TypeScript and once in SQL.

/** `job` is undefined when its row is gone. */
export function jobStage(job: Tables['jobs'] | undefined): JobStage {
  if (!job) return 'withdrawn';
  if (job.status !== 'running') return 'ended';
  if (!job.accepted) return 'proposed';
  if (job.ending !== null) return 'saving';
  return job.state === 'queued' ? 'queued' : 'running';
}

const STAGE_OF_ROW = sql<JobStage>`case
  when status <> 'running' then 'ended'
  when accepted = 0 then 'proposed'
  when ending is not null then 'saving'
  when state = 'queued' then 'queued'
  else 'running' end`;

/** A condition for the write that makes `event` happen, so that the check and the change are one statement. */
export const stageAllows = (event: JobEvent): RawBuilder<SqlBool> =>
  sql`(${STAGE_OF_ROW}) in (${sql.join(stagesAllowing(event))})`;
