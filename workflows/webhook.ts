import { workflowInfo } from '@temporalio/workflow';
import type { WebhookEvent } from '../contract/unattended';
import { webhookQueue } from './messages';
import { storeActivities } from './steps';

/** Delivers one event. No lease waits for it, and it has a queue of its own, so a dead receiver delays nothing. */
export function webhookWorkflow(event: WebhookEvent): Promise<string> {
  return storeActivities(`Send ${event.type}`, {
    taskQueue: webhookQueue(workflowInfo().taskQueue),
    startToCloseTimeout: '30s',
    scheduleToCloseTimeout: '3 days',
    retry: { initialInterval: '1s', backoffCoefficient: 2, maximumInterval: '1h' },
  }).deliverWebhook(event);
}
