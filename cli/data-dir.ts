import { resolve } from 'node:path';
import envPaths from 'env-paths';

/** This is apart from the settings, so that a command which only calls the service does not load the providers. */
export const findDataDir = (env: Record<string, string | undefined> = process.env): string =>
  resolve(env.MERV_DATA_DIR?.trim() || envPaths('merv-sandboxes', { suffix: '' }).data);
