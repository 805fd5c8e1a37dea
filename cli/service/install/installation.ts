import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import envPaths from 'env-paths';
import { z } from 'zod';
import { findDataDir } from '../../data-dir';

// A service has no shell to take its settings from, so `service install` writes them down. They can hold keys, and so
// are in neither the unit, which other programs can read, nor the data folder, which is backed up.

const Installation = z.object({
  /** Node.js and this package's entry point, as they were when it was installed. */
  program: z.array(z.string()),
  variables: z.record(z.string(), z.string()),
});
export type Installation = z.infer<typeof Installation>;

const SERVICE_VARIABLE = /^(MERV_\w+|PATH|XDG_CACHE_HOME|NODE_EXTRA_CA_CERTS|(https?|no)_proxy|(HTTPS?|NO)_PROXY)$/;
const CLIENT_VARIABLES = ['MERV_URL', 'MERV_API_KEY', 'MERV_PROJECT_ID'];

export const installationFile = (): string => join(envPaths('merv-sandboxes', { suffix: '' }).config, 'service.json');

export function readInstallation(file = installationFile()): Installation | undefined {
  if (!existsSync(file)) return undefined;
  try {
    return Installation.parse(JSON.parse(readFileSync(file, 'utf8')));
  } catch {
    // The parser's own message quotes the file.
    throw new Error(`Cannot read ${file}. Mend it, or delete it and run \`merv-sandboxes service install\`.`);
  }
}

/** This program with this shell's settings. An earlier one stays unless the shell changes it, or sets it to nothing. */
export function describeInstallation(earlier: Installation | undefined): Installation {
  const variables = { ...earlier?.variables };
  for (const [name, value = ''] of Object.entries(process.env)) {
    if (!SERVICE_VARIABLE.test(name) || CLIENT_VARIABLES.includes(name)) continue;
    if (value.trim()) variables[name] = value.trim();
    else delete variables[name];
  }
  // The service starts in another folder, so the path must be absolute.
  variables.MERV_DATA_DIR = findDataDir(variables);
  return { program: [process.execPath, require.resolve('../../main')], variables };
}

export function writeInstallation(installation: Installation): void {
  const file = installationFile();
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileSync(`${file}.new`, `${JSON.stringify(installation, null, 2)}\n`, { mode: 0o600, flush: true });
  renameSync(`${file}.new`, file);
}
