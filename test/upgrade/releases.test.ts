import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { failedReplays } from '../support/replay';
import { RECORDED, readEverything } from './read-back';

Runtime.install({ logger: new DefaultLogger('ERROR', () => {}), telemetryOptions: { logging: { filter: 'off' } } });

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

  test('its histories replay, and one with a changed step does not', async () => {
    const [changed] = histories().filter(({ type }) => type === 'jobWorkflow');
    const launch = changed.history.events.find((event) => event.activityTaskScheduledEventAttributes);
    launch.activityTaskScheduledEventAttributes.activityType.name = 'anotherStep';
    expect(await failedReplays(histories())).toEqual([]);
    expect(await failedReplays([changed])).toEqual([expect.stringContaining('anotherStep')]);
  });

  test('its data folder opens whole', async () => {
    const { replies, ...record } = JSON.parse(readFileSync(join(folder, 'replies.json'), 'utf8'));
    expect(await readEverything(folder, record)).toMatchObject(replies);
  });
});
