import { ensurePublicKey } from '../client/login';
import { PatientClient } from '../client/patient-client';
import { announceRunning, describesMachine, orderMachine } from '../client/renting';
import { addBareName } from '../client/ssh-hosts';
import { awaitRunning } from '../client/waiting';
import type { JsonFlag, LeaseFlags } from '../flags';
import { explainError } from '../output/explain';
import { note, print, printJson } from '../output/terminal';

export async function rent(type: string | undefined, given: LeaseFlags & JsonFlag & { wait: boolean }): Promise<void> {
  const flags = { ...given, type: type ?? given.type };
  if (!describesMachine(flags)) {
    throw new Error('Say what to rent, such as --gpu h100 or an instance type. `merv-sandboxes options` lists them.');
  }
  const client = new PatientClient();
  const { sandbox_uid, reused } = await orderMachine(client, flags);
  // The machine bills by now, so its id must be printed whatever is wrong with the configuration of ssh.
  if (flags.experiment) await addBareName(flags.experiment.trim()).catch((error) => note(explainError(error)));
  if (reused && flags.image) note('--image does not change a live machine. Give it to `merv-sandboxes run`.');
  if (flags.wait) await announceRunning(await awaitRunning(client, { sandbox_uid }));
  if (!flags.json) return print(sandbox_uid);
  const machine = await client.call('sandbox.get', { sandbox_uid, public_key: await ensurePublicKey() });
  printJson({ ...machine, reused });
}
