import {
  atEachCloud,
  ended,
  expectNoSecrets,
  keys,
  moreCalls,
  order,
  orderUntilUp,
  reach,
  readAllWritten,
  release,
  secrets,
} from './harness';

describe('every cloud', () => {
  test('no secret that a cloud echoes is in a reply, a history, a log or the database', async () => {
    const began = new Date().toISOString();
    const replies = [];
    await atEachCloud(async (cloud, agent) => {
      const { provider } = cloud;
      const uid = await orderUntilUp(agent, cloud);
      cloud.fail('create', 'echo');
      const refused = await order(agent, cloud);
      replies.push(await ended(agent, cloud, refused));
      // This line of the key that is in the user data holds its secret half.
      secrets.push(keys.bootHost(refused).privateKey().split('\n')[4].slice(0, 20));

      cloud.fail('all', 'echo');
      replies.push(await agent.operator.call('provider.verify', { provider }));
      replies.push(await agent.operator.refused('provider.configure', { provider, enabled: true }));
      replies.push(await agent.call('sandbox.options', { provider, disk_gb: 123 }));
      await release(agent, uid);
      await moreCalls(cloud, 'all', 2);
      replies.push(await reach(agent, uid, { phase: 'deletion_stuck' }));
    });

    // The harness searches the other tests' histories when the last of them has run.
    const texts = { replies: JSON.stringify(replies), ...(await readAllWritten(`StartTime >= "${began}"`)) };
    expectNoSecrets(texts);
    // Finding no secret proves something only where the cloud's echo did arrive.
    const withoutEcho = Object.keys(texts).filter((where) => !texts[where].includes('Bad request'));
    expect(withoutEcho).toEqual([]);
  });
});
