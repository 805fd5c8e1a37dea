import { z } from 'zod';
import { agentTool } from '../dispatch/tool';
import { RentalReply, toRentalReply, toSelectionReply } from '../views/rental';
import { advise } from './advise';
import {
  id,
  idempotencyKey,
  idleTimeoutSeconds,
  imageFields,
  name,
  offerFilters,
  publicKey,
  retain,
  saveEverySeconds,
  WEEK_SECONDS,
  waitSeconds,
} from './fields';

export const request = agentTool({
  name: 'sandbox.request',
  summary:
    'Rent a machine. It bills until it is released or expires. Without instance_type or select it only lists options.',
  effect: 'writes',
  input: {
    public_key: publicKey.optional().describe('The text of your .pub file, for ssh and rsync.'),
    experiment_id: id.optional().describe('Any text. Its live machine is reused.'),
    instance_type: name.toLowerCase().optional(),
    ...offerFilters,
    time_limit: z.int().min(10).optional().describe('Seconds, boot included (3600).'),
    additional: z.boolean().default(false).describe('Rent although the experiment has a machine.'),
    select: z.enum(['cheapest']).optional().describe('Rent the cheapest match, failing over across clouds.'),
    max_price_usd_per_hour: z.number().min(0).optional(),
    wait_for_capacity_seconds: z.int().min(0).max(WEEK_SECONDS).optional(),
    auto_extend: z.boolean().default(false).describe('Extend while a job runs.'),
    idle_timeout_seconds: idleTimeoutSeconds,
    ...imageFields,
    retain,
    save_every_seconds: saveEverySeconds,
    idempotency_key: idempotencyKey,
    wait_seconds: waitSeconds,
  },
  output: RentalReply,
  async run({ wait_seconds, ...input }, { operations, waitUpTo }) {
    const rental = await operations.rentMachine(input);
    if (rental.outcome === 'needs_selection') return toSelectionReply(rental);
    const lease = await operations.waitUntilSettled(rental.lease, waitUpTo(wait_seconds));
    const reply = toRentalReply(rental, await operations.grantAccess(lease, rental.request));
    return advise(operations, reply, { machines: [lease.id], target: { experiment_id: input.experiment_id } });
  },
});
