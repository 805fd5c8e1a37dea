import { ApplicationFailure } from '@temporalio/activity';

/** An expected "not yet", which Temporal retries without logging it as a failure. */
export const notYet = (message: string, nextRetryDelay?: number): ApplicationFailure =>
  ApplicationFailure.create({ message, type: 'NotYet', category: 'BENIGN', nextRetryDelay });
