import { generateKeyPairSync } from 'node:crypto';
import { Connection } from '../../../machine/ssh/connection';
import { killHost, rebootHost } from '../../../providers/local/host';
import { ssh } from '../../../providers/ssh';
import { sh } from '../../support/agent';
import { freePort } from '../../support/ports';
import { until } from '../../support/until';
import { startWorld } from '../../support/world';
import { keyPair, ownMachine } from './hosts';

let world;
let owner;
beforeAll(async () => {
  world = await startWorld({ timings: { silenceMs: 200 } });
  owner = keyPair(world.dir);
});
afterAll(() => world?.stop());

const account = (hosts, private_key = owner.privateKey) => ({
  provider: 'ssh',
  credentials: { private_key },
  settings: { hosts },
  enabled: true,
});
const offers = async (agent) => (await agent.call('sandbox.options', { provider: 'ssh' })).options;
const settled = async (agent, instance_type) => {
  const { sandbox_uid } = await agent.request({ instance_type });
  return until(async () => {
    const facts = await agent.call('sandbox.get', { sandbox_uid, wait_seconds: 30 });
    return ['running', 'terminated'].includes(facts.status) && facts;
  });
};

test.concurrent('a lease comes and goes, and the host is as its owner left it', async () => {
  const desk = await ownMachine(world, owner, 'desk');
  const before = await desk.files();
  const pasted = `  ${owner.privateKey.replaceAll('\n', ' \r\n  ')}`;
  const agent = await world.agent(account([{ ...desk.setting, price_usd_per_hour: 0.25 }], pasted));
  expect(await offers(agent)).toMatchObject([
    { instance_type: 'desk', available: true, price_usd_per_hour: 0.25, gpu_count: 1, gpu_memory: 24564 },
  ]);

  const box = await agent.rent({ instance_type: 'Desk' });
  expect(box).toMatchObject({ workdir: '/workspace', gpus_seen: 1, ssh: { host_public_key: desk.login.hostKeys[0] } });
  const { sandbox_uid } = box;
  const litter = 'mkdir -p a/b && ln -s ~/thesis a/soft && chmod 0 a/b a';
  expect(await agent.run(sandbox_uid, litter)).toMatchObject({ state: 'succeeded' });
  const job = await agent.call('sandbox.run', { sandbox_uid, command: 'sleep 7001' });
  await agent.ssh(box, `merv_run train -- sleep 7002; trap '' TERM HUP; env -i setsid -f sleep 7003 >/dev/null 2>&1`);
  const session = agent.ssh(box, 'sleep 7004');
  await desk.asOwner('cd /workspace; setsid -f sleep 9001 >/dev/null 2>&1');
  const ownersConnection = await Connection.open(desk.login);
  await until(async () => expect(await desk.sleepers()).toEqual(['7001', '7002', '7003', '7004', '9001']));
  const tunnel = agent.fill(box.ssh.command, box.ssh).replace('ssh ', `ssh -W 127.0.0.1:${box.ssh.port} `);
  expect((await sh(tunnel)).stderr).toContain('administratively prohibited');
  const secret = owner.privateKey.split('\n')[3];
  expect((await sh(`grep -rlF -e '${secret}' '${desk.dir}/disk' -D skip`)).stdout).toBe('');

  expect(await agent.release(sandbox_uid)).toMatchObject({ end_reason: 'released', written_off: false });
  expect(await agent.call('sandbox.job', { job_id: job.job_id })).toMatchObject({ reason: 'lease_ended' });
  expect((await session).code).toBe(255);
  expect((await agent.ssh(box, 'true')).stderr).toContain('Permission denied');
  expect(await desk.sleepers()).toEqual(['9001']);
  expect(ownersConnection.closed).toBe(false);
  ownersConnection.close();
  expect(await desk.files()).toBe(before);
  expect((await world.histories()) + world.logs()).not.toContain(secret.slice(0, 40));
});

test.concurrent('of two projects that race for a host one gets it, and a /workspace in use is left alone', async () => {
  const lab = await ownMachine(world, owner, 'lab', 'echo mine >/workspace/.notes');
  const before = await lab.files();
  const agents = [
    await world.agent(account([lab.setting])),
    await world.agent(account([{ ...lab.setting, name: 'x' }])),
  ];
  const leases = await Promise.all([settled(agents[0], 'lab'), settled(agents[1], 'x')]);
  expect(leases.map((each) => each.end_reason ?? each.status).sort()).toEqual(['no_capacity', 'running']);
  const won = leases.findIndex(({ status }) => status === 'running');
  const [agent, { sandbox_uid, workdir }] = [agents[won], leases[won]];
  await until(async () => expect(await offers(agents[1 - won])).toMatchObject([{ available: false }]));

  expect(workdir).toMatch(/^\/home\/owner\/\.merv\/merv-[\w-]+\/workspace$/);
  expect(await agent.log((await agent.run(sandbox_uid, 'ln ~/thesis/one hard && pwd')).job_id)).toBe(`${workdir}\n`);
  await agent.release(sandbox_uid);
  expect(await lab.files()).toBe(before);
  await until(async () => expect(await offers(agents[1 - won])).toMatchObject([{ available: true }]));
});

test.concurrent('a host that is off has no capacity, and its lease is not over until it is back and wiped', async () => {
  const attic = await ownMachine(world, owner, 'attic');
  const before = await attic.files();
  const agent = await world.agent(account([attic.setting]));
  const { sandbox_uid } = await agent.rent({ instance_type: 'attic' });
  await killHost(attic.dir);
  await agent.operator.call('sandbox.terminate', { sandbox_uid });

  await until(async () => expect(await offers(agent)).toMatchObject([{ available: false, gpu_count: 1 }]));
  expect(await settled(agent, 'attic')).toMatchObject({ end_reason: 'no_capacity', cost_usd: 0 });
  const stuck = { status: 'cleanup_pending', detail: expect.stringContaining('attic cannot be reached') };
  await until(async () => expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject(stuck));

  await rebootHost(attic.dir);
  expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ written_off: false });
  expect(await attic.files()).toBe(before);
});

test.concurrent('a trial whose host falls silent gets no second attempt, since the first may be alive', async () => {
  const hosts = await Promise.all(['cellar', 'garage'].map((name) => ownMachine(world, owner, name)));
  const agent = await world.agent(account(hosts.map(({ setting }) => setting)));
  const { task_id } = await agent.call('task.submit', { provider: 'ssh', command: 'sleep 600', max_machines: 2 });
  const get = () => agent.call('task.get', { task_id });
  await until(async () => (await get()).trials[0].state === 'running');
  await Promise.all(hosts.map(({ dir }) => killHost(dir)));

  const trials = [{ state: 'failed', attempts: 1, detail: expect.stringContaining('has no cloud to ask') }];
  await until(async () => expect(await get()).toMatchObject({ state: 'failed', trials }), 100_000);
});

test.concurrent('claims are atomic and repeatable, and a late release spares the next lease', async () => {
  const shed = await ownMachine(world, owner, 'shed');
  const provider = ssh.connect({
    credentials: { private_key: owner.privateKey },
    settings: ssh.settings.parse({ hosts: [shed.setting] }),
    paceScale: 1,
    dataDir: world.dataDir,
  });
  const { publicKey } = keyPair(world.dir);
  const refs = ['a', 'a-2', 'b', 'c'].map((end) => ({ name: `merv-x-${end}`, region: 'shed', id: null, publicKey }));
  const create = (ref) => provider.create({ ref } as never).catch((error) => error.kind);
  const results = await Promise.all(refs.map(create));
  const [winner, ...others] = refs.filter(({ name }) => results.includes(name));
  expect([others, results.filter((result) => result === 'no_capacity').length]).toEqual([[], 3]);
  expect(await create(winner)).toBe(winner.name);

  const loser = refs.find((ref) => ref !== winner);
  await provider.destroy(loser);
  expect(await shed.asOwner('ls /workspace; grep -c merv-x ~/.ssh/authorized_keys')).toBe('data\n1\n');
  await shed.asOwner('rm /var/tmp/merv-sandboxes.lease');
  expect(await create(loser)).toBe('no_capacity');
  expect(await provider.list('merv-x-')).toMatchObject([{ name: winner.name, region: 'shed' }]);
  expect(await provider.list('merv-y-')).toEqual([]);
});

test.concurrent('a wrong setting is refused with its cause, and keys work as they are pasted', async () => {
  const { setting } = await ownMachine(world, owner, 'den');
  const { operator } = await world.agent();
  const stranger = keyPair(world.dir);
  const encryptedPem = keyPair(world.dir, '-t', 'ecdsa', '-m', 'PEM', '-N', 'a passphrase');
  const off = { ...setting, name: 'off', port: await freePort() };
  const cases: [object, RegExp][] = [
    [account([setting], keyPair(world.dir, '-N', 'a passphrase', '-a', '1').privateKey), /private_key.*encrypted/],
    [account([setting], encryptedPem.privateKey), /private_key.*encrypted/],
    [account([setting], owner.publicKey), /this is a public key/],
    [account([setting], owner.privateKey.slice(0, 200)), /not a whole private key/],
    [account([setting], stranger.privateKey), /den does not accept private_key/],
    [account([{ ...setting, host_public_key: stranger.publicKey }]), /den does not match its host_public_key/],
    [account([{ ...setting, host_public_key: owner.privateKey }]), /host_public_key: this is a private key/],
    [account([{ ...setting, host_public_key: undefined }]), /host_public_key: it is required/],
    [account([{ ...setting, host: 'owner@127.0.0.1' }]), /no user or port/],
    [account([setting, { ...setting, name: 'DEN' }]), /same name/],
    [account([off]), /off cannot be reached/],
    [account([]), /names no host/],
  ];
  for (const [input, cause] of cases) {
    const { message } = await operator.refused('provider.configure', input);
    expect(message).toMatch(cause);
    expect(message).not.toMatch(/b3BlbnNz|AAAA\w/);
  }
  for (const lineEnd of ['', '\\n']) {
    const input = account([setting, off], owner.privateKey.replaceAll('\n', lineEnd));
    expect(await operator.call('provider.configure', input)).toMatchObject({ enabled: true });
  }
  const pkcs8 = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ format: 'pem', type: 'pkcs8' });
  expect(ssh.credentials.parse({ private_key: pkcs8 }).private_key).toContain('BEGIN EC PRIVATE KEY');
});
