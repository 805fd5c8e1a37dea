import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { historyFromJSON } from '@temporalio/common/lib/proto-utils';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { summarizeReleasedRun } from '../../temporal/released-run';
import { failedReplays } from '../support/replay';
import { RECORDED, readEverything } from './read-back';

Runtime.install({ logger: new DefaultLogger('ERROR', () => {}), telemetryOptions: { logging: { filter: 'off' } } });

const decode = (input) =>
  (input?.payloads ?? []).map(({ data }) => JSON.parse(Buffer.from(data ?? 'null').toString() || 'null'));

/** The lease states in an update's reply. */
function statesToldToCallers(event) {
  const replies = decode(event.workflowExecutionUpdateCompletedEventAttributes?.outcome.success);
  return replies.map((reply) => reply?.state ?? reply).filter((state) => state?.revision !== undefined);
}

describe.each(readdirSync(RECORDED))('what release %s stored', (release) => {
  const folder = join(RECORDED, release);
  const histories = () => JSON.parse(gunzipSync(readFileSync(join(folder, 'histories.json.gz'))).toString());

  test('has every workflow, and a lease in every state', () => {
    const states = histories()
      .flatMap(({ history }) => history.events)
      .map((event) => event.activityTaskScheduledEventAttributes)
      .filter((activity) => activity?.activityType.name === 'recordLease')
      .map(({ input }) => JSON.parse(Buffer.from(input.payloads[0].data, 'base64').toString()));
    const seen = [
      ...histories().map(({ type }) => type),
      ...states.flatMap((state) => [state.phase, state.end_reason]),
    ];
    const wanted = [
      'leaseWorkflow jobWorkflow transferWorkflow sweepWorkflow webhookWorkflow',
      'ordering looking_for_the_order withdrawing_the_order waiting_for_capacity booting setting_up ready unreachable',
      'stopping_jobs deleting deletion_stuck terminated written_off',
      'released expired idle spend_limit operator machine_lost no_capacity boot_timeout provision_failed',
    ];
    expect(wanted.flatMap((line) => line.split(' ')).filter((each) => !seen.includes(each))).toEqual([]);
  });

  test('the histories of its jobs, sweeps and webhooks replay, and one with a changed step does not', async () => {
    const [changed] = histories().filter(({ type }) => type === 'jobWorkflow');
    const launch = changed.history.events.find((event) => event.activityTaskScheduledEventAttributes);
    launch.activityTaskScheduledEventAttributes.activityType.name = 'anotherStep';
    expect(await failedReplays(histories().filter(({ type }) => type !== 'leaseWorkflow'))).toEqual([]);
    expect(await failedReplays([changed])).toEqual([expect.stringContaining('anotherStep')]);
  });

  test('wherever a lease is cut off, the hand-over has every change that its callers were told of', () => {
    const confirmed = [];
    for (const { history } of histories().filter(({ type }) => type === 'leaseWorkflow')) {
      const { events } = historyFromJSON(history);
      // A workflow task's commands are written together, so a history can end only before a task or at its own end.
      const cuts = events.flatMap((event, at) => (event.workflowTaskScheduledEventAttributes ? at : []));
      for (const cut of [...cuts, events.length]) {
        const { state } = summarizeReleasedRun('run', { events: events.slice(0, cut) });
        const told = events.slice(0, cut).flatMap(statesToldToCallers).at(-1);
        if (!told) continue;
        expect(state.revision).toBeGreaterThanOrEqual(told.revision);
        expect(state.term.expires_at).toBeGreaterThanOrEqual(told.expires_at);
        if (told.end_reason) expect(state).toMatchObject({ ending: { reason: told.end_reason } });
        confirmed.push(told.end_reason ?? told.time_limit);
      }
    }
    expect(confirmed).toEqual(expect.arrayContaining(['released', 'operator', 3660, 4200]));
  });

  test('an extension that was being admitted is handed over, and one that was admitted is not asked for again', () => {
    const isAdmission = (event) => event.activityTaskScheduledEventAttributes?.activityType.name === 'admitExtension';
    const { history } = histories().find((each) => each.history.events.some(isAdmission));
    const { events } = historyFromJSON(history);
    const cutOff = events.slice(0, events.findIndex(isAdmission) + 1);
    const [, id, seconds] = decode(cutOff.at(-1).activityTaskScheduledEventAttributes.input);
    expect(summarizeReleasedRun('run', { events: cutOff }).extensions).toEqual([{ id, seconds }]);
    expect(summarizeReleasedRun('run', { events }).extensions).toEqual([]);
  });

  test('a refusal that a lease had not read lets its order be sent again, and no other answer does', () => {
    const sentAgain = {};
    for (const { history } of histories().filter(({ type }) => type === 'leaseWorkflow')) {
      const { events } = historyFromJSON(history);
      for (const [at, event] of events.entries()) {
        const [result] = decode(event.activityTaskCompletedEventAttributes?.result);
        if (result?.listsLag === undefined) continue;
        const summary = summarizeReleasedRun('run', { events: events.slice(0, at + 1) });
        sentAgain[result.outcome] ||= summary.orderWasRefused;
        expect(summary.state.revision).toBeGreaterThan(0);
      }
      expect(summarizeReleasedRun('run', { events }).orderWasRefused).toBe(false);
    }
    expect(sentAgain).toEqual({ placed: false, unknown: false, refused: true });
  });

  test('its data folder opens whole', async () => {
    const { replies, ...record } = JSON.parse(readFileSync(join(folder, 'replies.json'), 'utf8'));
    expect(await readEverything(folder, record)).toMatchObject(replies);
  });
});
