import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { withGpus } from '../../fakes/guest';
import { until } from '../../support/until';
import { MAIN } from '../../support/world';
import { clouds, expectNoSecrets, lambda, project, sandboxesOf, world } from './harness';

/** `typed` is all of its standard input. */
function smoke(agent, args, typed = '') {
  const env = { ...world.env, MERV_URL: world.url, MERV_API_KEY: agent.key };
  const child = spawn(process.execPath, [MAIN, 'provider', 'smoke', ...args], { env });
  child.stdin.end(typed);
  const run = { child, said: '', code: once(child, 'close').then(([code]) => code) };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      run.said += chunk;
    });
  }
  return run;
}

async function expectEnd(run, code, said) {
  expect({ code: await run.code, said: run.said }).toEqual({ code, said: expect.stringMatching(said) });
  expect(lambda.holdings()).toEqual([]);
}

describe('provider smoke', () => {
  test('it says the cost and asks, then rents the cheapest offer, runs a job and leaves nothing', async () => {
    lambda.realMachines = true;
    const agent = await project(lambda);
    const story =
      /cpu_4x_general.*\$0\.20 an hour.*\$0\.15.*Rent it\?.*succeeded.*nothing is left.*GPUs +skipped.*Backstop +skipped.*Save +passed.*labs passed/s;
    await expectEnd(smoke(agent, ['Lambda'], ' Y\r\n'), 0, story);
    expect(await sandboxesOf(agent)).toMatchObject([{ status: 'terminated', end_reason: 'released' }]);
  });

  test('it checks the GPUs, the backstop and a save, and ends with a report that names nobody', async () => {
    const { aws } = clouds;
    Object.assign(aws, { realMachines: true, image: withGpus(1) });
    const agent = await project(aws);
    const run = smoke(agent, ['aws', '--yes', '--gpu', 'l4']);
    await expectEnd(run, 0, /aws passed/);
    const report = run.said.slice(run.said.indexOf('bug report'));
    expect(report.match(/^[A-Z]\w+ +passed/gm)).toHaveLength(6);
    expect(report).toMatch(/1 of its 1 GPUs.*moved with an extension.*came back whole.*nothing is left/s);
    expectNoSecrets({ report });
    for (const name of [agent.key, agent.projectId, aws.machines[0].host]) expect(report).not.toContain(name);
    expect(aws.holdings()).toEqual([]);
  });

  test.each(['runpod', 'vast'])('it passes on %s, whose machine is a container', async (name) => {
    const cloud = Object.assign(clouds[name], { realMachines: true, image: withGpus(1) });
    await expectEnd(smoke(await project(cloud), [name, '--yes']), 0, /GPUs +passed.*Save +passed/s);
    expect(cloud.holdings()).toEqual([]);
  });

  test('it rents nothing without a yes, on a cloud that is not enabled, or past a limit', async () => {
    const agent = await project(lambda, { daily_limit_usd: 0 });
    await Promise.all([
      expectEnd(smoke(agent, ['lambda'], 'n\n'), 1, /Nothing was rented.*--yes/),
      expectEnd(smoke(agent, ['lambda']), 1, /Nothing was rented.*--yes/),
      expectEnd(smoke(agent, ['verda', '--yes']), 1, /not enabled verda/),
      expectEnd(smoke(agent, ['lambda', '--yes']), 1, /daily_limit_usd.*Nothing was rented/s),
    ]);
    expect(await sandboxesOf(agent)).toEqual([]);
  });

  test('it fails, and leaves nothing, if the order is refused or the GPUs are missing', async () => {
    const agent = await project(lambda);
    lambda.refuseCreates = 'quota';
    await expectEnd(smoke(agent, ['lambda', '--yes']), 1, /nothing is left.*did not pass.*Quota exceeded/s);
    Object.assign(lambda, { refuseCreates: null, realMachines: true });
    await expectEnd(
      smoke(agent, ['lambda', '--yes', '--gpu', 'h100']),
      1,
      /GPUs +failed.*Save +passed.*nothing is left.*cannot count its GPUs/s,
    );
  });

  test("Ctrl-C releases the machine, and it waits for the cloud's word", async () => {
    const run = smoke(await project(lambda), ['lambda', '--yes']);
    await until(() => lambda.live().length === 1);
    lambda.fail('delete', '500');
    run.child.kill('SIGINT');
    await until(() => expect(run.said).toMatch(/may still bill/));
    run.child.kill('SIGINT');
    lambda.recover();
    await expectEnd(run, 1, /Interrupted.*nothing is left/s);
  });
});
