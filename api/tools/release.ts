import { z } from 'zod';
import { adminTool, agentTool } from '../dispatch/tool';
import { EndingReply, ReleaseReply, toEndingReply, toReleaseReply } from '../views/release';
import { advise } from './advise';
import { id, target } from './fields';

export const release = agentTool({
  name: 'sandbox.release',
  summary: 'Give a machine back, destroying its files. The first call only shows a checklist; confirm with a second.',
  effect: 'destroys',
  input: {
    ...target,
    confirm_retained: z.boolean().default(false).describe('I have kept all that I need.'),
    rescue: z.boolean().optional().describe('First save what else is in /workspace.'),
  },
  output: ReleaseReply,
  isUrgent: () => true,
  async run(request, { operations }) {
    const reply = toReleaseReply(await operations.releaseMachines(request), request);
    const stillLive = reply.pending_release?.map(({ sandbox_uid }) => sandbox_uid);
    return advise(operations, reply, { machines: stillLive });
  },
});

export const terminate = adminTool({
  name: 'sandbox.terminate',
  summary: "End one machine, or all of a project's, at once and with no checklist.",
  effect: 'destroys',
  input: {
    sandbox_uid: id.optional(),
    all: z.boolean().default(false),
    write_off: z
      .boolean()
      .default(false)
      .describe("Close one machine's books although its cloud cannot confirm the deletion."),
  },
  output: EndingReply,
  isUrgent: () => true,
  run: async (input, { operations }) => toEndingReply(await operations.terminateMachines(input)),
});
