import { findMachine, isId } from '../client/names';
import { PatientClient } from '../client/patient-client';
import { checkCanPush, type PushOptions, pushFiles } from '../client/pushing';
import type { JsonFlag } from '../flags';
import { printJson } from '../output/terminal';

export async function push(words: string[], flags: PushOptions & JsonFlag & { machine?: string }): Promise<void> {
  const [first, ...rest] = words;
  const startsWithMachine = isId('sbx', first) && rest.length > 0;
  const paths = startsWithMachine ? rest : words;
  checkCanPush(paths);
  const client = new PatientClient();
  const target = await findMachine(client, startsWithMachine ? first : flags.machine);
  const pushed = await pushFiles(client, target, paths, flags);
  if (flags.json) printJson(pushed);
}
