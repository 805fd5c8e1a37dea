import { existsSync, mkdirSync, readFileSync, realpathSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { findMachine, listLiveMachines } from '../client/names';
import { PatientClient } from '../client/patient-client';
import {
  HOST_NAME,
  HOST_SUFFIX,
  includeLine,
  userConfigFile,
  writeConfiguration,
  writeHost,
} from '../client/ssh-hosts';
import { awaitRunning } from '../client/waiting';
import { shortList } from '../output/format';
import { note, print } from '../output/terminal';

export async function sshConfig({ install, prepare }: { install?: boolean; prepare?: string }): Promise<void> {
  const client = new PatientClient();
  if (prepare !== undefined) return prepareHost(client, prepare);

  const machines = await listLiveMachines(client);
  const experiments = [...new Set(machines.flatMap((machine) => machine.active_experiment_ids))];
  const bareNames = await writeConfiguration(experiments);
  print(includeLine());

  const file = userConfigFile();
  if (
    readUserConfig()
      .split(/\s*\n\s*/)
      .includes(includeLine())
  ) {
    note(`${file} has that line.`);
  } else if (install) {
    prependToUserConfig(includeLine());
    note(`Added that line to ${file}.`);
  } else {
    note(`Put that line at the top of ${file}, or run this again with --install.`);
  }
  const also = bareNames.length > 0 ? ` These also work as they are: ${shortList(bareNames)}.` : '';
  note(`Give ssh a machine's id, or an experiment as NAME${HOST_SUFFIX}.${also}`);
  if (process.env.MERV_API_KEY?.trim())
    note('MERV_API_KEY was saved beside that file, for editors. Only you can read it.');
}

async function prepareHost(client: PatientClient, host: string): Promise<void> {
  if (!HOST_NAME.test(host)) throw new Error("ssh takes only letters, digits, dots and dashes. Give the machine's id.");
  const name = host.endsWith(HOST_SUFFIX) ? host.slice(0, -HOST_SUFFIX.length) : host;
  writeHost(host, await awaitRunning(client, await findMachine(client, name)));
}

const readUserConfig = (): string => (existsSync(userConfigFile()) ? readFileSync(userConfigFile(), 'utf8') : '');

/** The line goes first, because ssh takes the first value that it meets and a later line would belong to a `Host`. */
function prependToUserConfig(line: string): void {
  const exists = existsSync(userConfigFile());
  // The file may be a link into a repository of settings, and must stay one.
  const file = exists ? realpathSync(userConfigFile()) : userConfigFile();
  const bytes = Buffer.concat([Buffer.from(`${line}\n\n`), exists ? readFileSync(file) : Buffer.alloc(0)]);
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileSync(`${file}.${process.pid}`, bytes, { mode: exists ? statSync(file).mode : 0o600 });
  renameSync(`${file}.${process.pid}`, file);
}
