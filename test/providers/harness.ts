import { randomBytes } from 'node:crypto';
import { tmpdir } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { definitions } from '../../providers/registry';
import type { FakeCloud } from '../fakes/cloud';

export const PREFIX = 'merv-test0001-';
export const BOOT_MARKER = 'MARKER-boot-script';
/** The start of a public key in SSH's wire format: the algorithm's name, and the length of the 32 bytes that follow. */
const ED25519_KEY_HEADER = Buffer.from('\0\0\0\x0bssh-ed25519\0\0\0\x20');

export const definitionOf = (name: string) => definitions.find((definition) => definition.name === name);

/** A ref as the service makes one, with a key whose private half nobody has. */
export function newRef(region: string | null, prefix = PREFIX) {
  const name = prefix + randomBytes(8).toString('hex');
  const blob = Buffer.concat([ED25519_KEY_HEADER, randomBytes(32)]);
  return { name, region, publicKey: `ssh-ed25519 ${blob.toString('base64')} ${name}`, id: null };
}

/** Starts a fake with no real machines, and drives its adapter the way the service does. */
export async function startRig<Cloud extends FakeCloud>(cloud: Cloud) {
  cloud.realMachines = false;
  await cloud.start();
  Object.assign(process.env, cloud.env());
  const definition = definitionOf(cloud.provider);

  /** What the adapters had to say for the service's log. */
  const warnings: string[] = [];
  const connect = (account = 'main', settings = {}, paceScale = 0.0001) =>
    definition.connect({
      credentials: definition.credentials.parse(cloud.credentials(account)),
      settings: definition.settings.parse({ ...cloud.settings(), ...settings }),
      baseUrl: cloud.env()[`MERV_${cloud.provider.toUpperCase()}_BASE_URL`],
      paceScale,
      dataDir: tmpdir(),
      warn: (message) => warnings.push(message),
    });
  const provider = connect();

  /** An order for one of the adapter's own offers, with a new ref. Nothing is sent yet. */
  async function order(instanceType = cloud.offer.instance_type, diskGb = undefined) {
    const offers = (await provider.offers(diskGb)).filter((each) => each.instance_type === instanceType);
    const offer = offers.find((each) => each.region === cloud.offer.region) ?? offers[0];
    return {
      ref: newRef(offer.region),
      offer,
      bootScript: (user) => `#!/bin/sh\n# ${BOOT_MARKER} for ${user}\n`,
      orderedAt: Date.now(),
      lifeEndsAt: definition.backstop?.longestLifeSeconds ? Date.now() + 3_600_000 : null,
    };
  }

  /** Inspects until the state is one of `states`, and gives that answer. */
  async function reach(ref, ...states) {
    const deadline = Date.now() + 20_000;
    for (;;) {
      const seen = await provider.inspect(ref);
      if (states.includes(seen.state)) return seen;
      if (Date.now() > deadline) throw new Error(`Still ${seen.state}, not ${states.join(' or ')}.`);
      await sleep(10);
    }
  }

  /** Rents a machine and waits until it is up. Gives its ref, with the id. */
  async function rent(givenOrder = undefined) {
    const sent = givenOrder ?? (await order());
    const createdId = await provider.create(sent);
    const { id } = await reach({ ...sent.ref, id: createdId }, 'up');
    return { ...sent.ref, id };
  }

  /** Destroys until the machine is gone. Each round has a new adapter, since none may rely on what it remembers. */
  async function tearDown(ref) {
    for (let round = 0; round < 20; round++) {
      if ((await connect().inspect(ref)).state === 'gone') return;
      await connect().destroy(ref);
      await sleep(round * 5);
    }
    throw new Error(`${ref.name} never went. The cloud holds: ${cloud.holdings()}`);
  }

  return { cloud, definition, provider, connect, order, reach, rent, tearDown, warnings };
}

/** Gives the error of a call that must fail. */
export const captureError = (call: Promise<unknown>) =>
  call.then(
    (value) => Promise.reject(new Error(`Expected a failure, got ${JSON.stringify(value)}`)),
    (error) => error,
  );
