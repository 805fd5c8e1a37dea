import { respellError, respellReply } from '../../../api/mcp/spelling';

test("the service's words are respelled, and never the user's", () => {
  const own = { command: 'echo sandbox.run', stdout_tail: 'sandbox.run', output: { text: 'sandbox.run' } };
  const next = { tool: 'sandbox.runs', arguments: { experiment_id: 'sandbox.run' } };
  expect(respellReply({ ...own, hint: 'Use sandbox.run, then sandbox.runs.', next })).toEqual({
    ...own,
    hint: 'Use sandbox_run, then sandbox_runs.',
    next: { ...next, tool: 'sandbox_runs' },
  });
  const message = 'None exists: sandbox.list, a/sandbox.get, sandbox.job.txt. See sandbox.get.';
  const error = { code: 'not_found' as const, message, details: { missing: ['sandbox.list'] } };
  expect(respellError(error, { paths: ['sandbox.list'] })).toEqual({
    ...error,
    message: message.replace('See sandbox.get', 'See sandbox_get'),
  });
});
