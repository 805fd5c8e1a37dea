import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MervClient } from '../../api/client';
import { findDataDir } from '../data-dir';

/** `connection.json`, which `dev` writes once it is ready. */
export interface Connection {
  url: string;
  api_key: string;
  admin_key: string;
  project_id: string;
  temporal_address?: string;
  temporal_ui?: string;
}

export const connectionFile = (dataDir: string): string => join(dataDir, 'connection.json');

export function writeConnection(dataDir: string, connection: Connection): void {
  const file = connectionFile(dataDir);
  writeFileSync(`${file}.new`, `${JSON.stringify(connection, null, 2)}\n`, { mode: 0o600 });
  renameSync(`${file}.new`, file);
}

export function readConnection(file: string): Connection {
  try {
    return JSON.parse(readFileSync(file, 'utf8'));
  } catch {
    // The parser's own message quotes the file, which holds keys.
    throw new Error(`Cannot read ${file}. Start \`merv-sandboxes dev\` again, which writes it anew.`);
  }
}

/** Makes a client from `MERV_URL` and `MERV_API_KEY`, or else from `connection.json`. */
export function connect({ admin = false }: { admin?: boolean } = {}): MervClient {
  const url = process.env.MERV_URL?.trim().replace(/\/+$/, '');
  const apiKey = process.env.MERV_API_KEY?.trim();
  const projectId = process.env.MERV_PROJECT_ID?.trim() || undefined;
  if (url && !/^https?:\/\//i.test(url)) throw new Error('MERV_URL must start with http:// or https://.');

  const file = connectionFile(findDataDir());
  const saved = existsSync(file) ? readConnection(file) : undefined;
  // The file's keys are never sent to any address but the file's own.
  const isSavedAddress = !url || url === saved?.url;
  const wantsSavedKey = admin || !apiKey;
  if (saved && isSavedAddress && wantsSavedKey) {
    return new MervClient({
      url: saved.url,
      apiKey: admin ? saved.admin_key : saved.api_key,
      projectId: projectId ?? (admin ? saved.project_id : undefined),
    });
  }
  const address = url || saved?.url;
  if (address && apiKey) return new MervClient({ url: address, apiKey, projectId });
  if (address) throw new Error('MERV_URL is set, but MERV_API_KEY is not. Set both.');
  throw new Error(
    `There is no ${file}. Start the service with \`merv-sandboxes dev\`, or set MERV_URL and MERV_API_KEY.`,
  );
}
