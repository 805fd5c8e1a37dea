// No error here quotes any part of a URL, because in a malformed one any part may be the secret.

const S3_ROLES = ['instance', 'container'] as const;
export type S3Role = (typeof S3_ROLES)[number];

export interface S3Target {
  /** A fixed key, or the role whose temporary keys are used. */
  credentials: { accessKeyId: string; secretAccessKey: string } | S3Role;
  bucket: string;
  /** Empty, or ends with a slash. */
  prefix: string;
  region: string;
  endpoint?: string;
  pathStyle: boolean;
}

export function parseDatabaseUrl(text: string): string {
  const url = text.trim();
  const parsed = /^postgres(ql)?:\/\//i.test(url) && URL.canParse(url) ? new URL(url) : undefined;
  // An @ further on means that a / ? or # in the password has ended the host early.
  const hostEndedEarly = parsed && (parsed.hash !== '' || `${parsed.pathname}${parsed.search}`.includes('@'));
  if (parsed && !hostEndedEarly) return parsed.href;
  throw new Error(
    'MERV_DATABASE_URL must look like postgres://user:password@host:5432/database, with any / ? # @ or % in a value percent-encoded.',
  );
}

const S3_OPTIONS = ['endpoint', 'region', 'path_style', 'role'];

/** `new URL` cannot be used, because AWS's secret keys hold slashes and people paste them as they are. */
const S3_URL = /^s3:\/\/(?:(?<key>[^:/]+):(?<secret>.+)@)?(?<bucket>[\w.-]+)(?:\/(?<path>[^?]*))?(?:\?(?<query>.*))?$/i;

const NEEDS_KEY_AND_BUCKET = 'needs a key, a secret and a bucket, or a bucket and a role';

const badBlobUrl = (problem: string): Error =>
  new Error(`MERV_BLOB_URL ${problem}. Its form is s3://key:secret@bucket/prefix?region=…&endpoint=https://…`);

export function parseBlobUrl(text: string): S3Target {
  const url = text.trim();
  if (!/^s3:\/\//i.test(url)) throw badBlobUrl('does not start with s3://');
  const { key, secret, bucket, path = '', query } = S3_URL.exec(url)?.groups ?? {};
  if (!bucket) throw badBlobUrl(NEEDS_KEY_AND_BUCKET);

  const given = new URLSearchParams(query);
  const options = parseS3Options(given);
  const folders = percentDecode(path).split('/').filter(Boolean);
  return {
    credentials: parseCredentials(key, secret, given.get('role')?.trim().toLowerCase()),
    bucket,
    prefix: folders.map((folder) => `${folder}/`).join(''),
    ...options,
  };
}

function parseCredentials(key?: string, secret?: string, roleName?: string): S3Target['credentials'] {
  if (roleName === undefined) {
    if (!key || !secret) throw badBlobUrl(NEEDS_KEY_AND_BUCKET);
    return { accessKeyId: percentDecode(key), secretAccessKey: percentDecode(secret) };
  }
  if (key) throw badBlobUrl('has both a key and a role');
  const role = S3_ROLES.find((known) => known === roleName);
  if (!role) throw badBlobUrl(`has a role that is neither ${S3_ROLES.join(' nor ')}`);
  return role;
}

function parseS3Options(options: URLSearchParams): Pick<S3Target, 'region' | 'endpoint' | 'pathStyle'> {
  const hasToken = [...options.keys()].some((name) => /token/i.test(name));
  if (hasToken) throw badBlobUrl('takes no session token, which would expire. Use role=instance or role=container');
  const hasUnknownOption = [...options.keys()].some((name) => !S3_OPTIONS.includes(name));
  if (hasUnknownOption) throw badBlobUrl(`takes only the options ${S3_OPTIONS.join(', ')}`);

  const endpoint = options.get('endpoint') || undefined;
  if (endpoint && !isHttpUrl(endpoint)) throw badBlobUrl('has an endpoint that is not an http or https URL');

  const region = options.get('region')?.toLowerCase() || 'us-east-1';
  if (!/^[a-z0-9-]+$/.test(region)) throw badBlobUrl('has a region that is not a name such as us-east-1');

  // Servers other than AWS's seldom have a host name for each bucket.
  const pathStyle = options.get('path_style')?.toLowerCase() ?? (endpoint ? 'true' : 'false');
  if (pathStyle !== 'true' && pathStyle !== 'false')
    throw badBlobUrl('has a path_style that is neither true nor false');

  return { region, endpoint, pathStyle: pathStyle === 'true' };
}

const isHttpUrl = (text: string): boolean => /^https?:\/\//i.test(text) && URL.canParse(text);

function percentDecode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    throw badBlobUrl('has a % that is not written as %25');
  }
}
