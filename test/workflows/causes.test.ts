import { ApplicationFailure, TimeoutFailure } from '@temporalio/workflow';
import { describeError } from '../../workflows/steps';

test("a step that timed out is explained by its last failure, or else in plain words and not in Temporal's", () => {
  const timeout = new TimeoutFailure('activity ScheduleToStart timeout', undefined, 'SCHEDULE_TO_START');
  const failure = new Error('Activity task failed', { cause: timeout });
  expect(describeError(failure)).toBe('No worker finished the step in time.');
  Object.assign(timeout, { cause: ApplicationFailure.retryable('The cloud says that it is starting.') });
  expect(describeError(failure)).toBe('The cloud says that it is starting.');
});
