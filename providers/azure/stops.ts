import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { MachineRef } from '../../contract/machine';
import { scrub } from '../kit/http';
import { requireRegion } from '../kit/sdk/regions';
import { CloudRefusal, requireField } from '../kit/sdk/replies';
import { beforeOrder, ProviderError, type ScheduledStops } from '../provider';
import type { Api } from './api';
import type { Machines } from './machines';

const SERVICE = 'Microsoft.ComputeSchedule';
const API_VERSION = '2025-05-01';
/** Azure takes a time up to 14 days ahead by its own clock. That may be behind ours, so an hour is left spare. */
export const FURTHEST_STOP_SECONDS = 14 * 86_400 - 3600;
/** A deallocation that fails is tried again, since nobody else may be there to do that. */
const RETRY_POLICY = { retryCount: 5, retryWindowInMinutes: 60 };

/** The call succeeds even if its one operation does not. */
const Result = z.object({
  errorCode: z.string().nullish(),
  errorDetails: z.string().nullish(),
  operation: z.object({ operationId: z.string().nullish(), state: z.string().nullish() }).nullish(),
});
type Result = z.infer<typeof Result>;
const Reply = z.object({ results: z.tuple([Result]) });

const refusal = ({ errorCode, errorDetails }: Result): ProviderError =>
  new ProviderError('invalid', scrub(`${errorCode}: ${errorDetails ?? 'Azure gave no reason.'}`));

/** A machine that powers itself off is still billed in full, so Azure itself is asked to deallocate it. */
export class Deallocations implements ScheduledStops {
  constructor(
    private readonly api: Api,
    private readonly machines: Machines,
  ) {}

  async schedule(ref: MachineRef, at: number): Promise<string> {
    // A lost reply leaves a stop that cannot be cancelled, so nothing is sent unless Azure is seen to answer.
    const machine = await beforeOrder(() => this.machines.find(ref.name));
    if (!machine?.id) throw new ProviderError('retry_later', 'Azure does not show the machine yet.');
    const result = await this.send(ref, 'virtualMachinesSubmitDeallocate', {
      schedule: { deadline: new Date(at).toISOString(), timezone: 'UTC', deadlineType: 'InitiateAt' },
      resources: { ids: [machine.id] },
      executionParameters: { retryPolicy: RETRY_POLICY },
    });
    if (result.errorCode) throw refusal(result);
    return requireField(result.operation?.operationId, 'operation id');
  }

  async cancel(ref: MachineRef, id: string): Promise<void> {
    const result = await this.send(ref, 'virtualMachinesCancelOperations', { operationIds: [id] });
    if (!result.errorCode) return;
    // An earlier try may have cancelled it.
    const status = await this.send(ref, 'virtualMachinesGetOperationStatus', { operationIds: [id] });
    if (status.operation?.state !== 'Cancelled') throw refusal(result);
  }

  private async send(ref: MachineRef, action: string, fields: object): Promise<Result> {
    const path = `/providers/${SERVICE}/locations/${requireRegion(ref)}/${action}?api-version=${API_VERSION}`;
    try {
      const reply = await this.api.post(path, { ...fields, correlationid: randomUUID() });
      return requireField(Reply.safeParse(reply).data?.results[0], 'result');
    } catch (error) {
      const isUnregistered = error instanceof CloudRefusal && error.code === 'MissingSubscriptionRegistration';
      if (!isUnregistered) throw error;
      // A subscription must register each service once, as Azure's own tools do on first use.
      await beforeOrder(() => this.api.resources(({ providers }) => providers.register(SERVICE)));
      throw new ProviderError('retry_later', `The subscription is being registered for ${SERVICE}.`);
    }
  }
}
