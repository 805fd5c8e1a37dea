import { fromHttp } from '@aws-sdk/credential-provider-http';
import { fromInstanceMetadata } from '@smithy/credential-provider-imds';
import { StoreUnavailable } from '../errors';
import type { S3Role } from '../urls';

type Renewing = ReturnType<typeof fromHttp>;

const CONTAINER_VARIABLES = ['AWS_CONTAINER_CREDENTIALS_RELATIVE_URI', 'AWS_CONTAINER_CREDENTIALS_FULL_URI'];

/**
 * The temporary keys of a role, which the S3 client asks for again before they expire. Only the one source that the
 * operator named is tried, and never the SDK's chain of variables and files.
 */
export function credentialsOfRole(role: S3Role): Renewing {
  const fetchKeys = role === 'instance' ? fromInstanceMetadata({ ec2MetadataV1Disabled: true }) : fromContainer();
  return (options) =>
    fetchKeys(options).catch(() => {
      throw new StoreUnavailable('blob store', `the ${role} role gave no credentials`);
    });
}

function fromContainer(): Renewing {
  if (CONTAINER_VARIABLES.some((name) => process.env[name])) return fromHttp({ maxRetries: 1 });
  throw new Error(`MERV_BLOB_URL has role=container, but neither ${CONTAINER_VARIABLES.join(' nor ')} is set.`);
}
