import { parseBlobUrl } from '../../store/urls';
import { whyRefused } from './harness';

describe('URLs', () => {
  const settings = { dataDir: '/dev/null', masterKey: 'k' };

  test.each([
    'mysql://u:MARKER@127.0.0.1/db',
    'host=127.0.0.1 password=MARKER',
    'postgres://u:MARKER@127.0.0.1:port/db',
    'postgres://127.0.0.1:1/MARKER@127.0.0.1/db',
    'postgres://127.0.0.1:1#MARKER@127.0.0.1/db',
  ])('%s is refused without being quoted', async (databaseUrl) => {
    expect(await whyRefused({ ...settings, databaseUrl })).toMatch(/^MERV_DATABASE_URL must look like/);
  });

  test.each([
    ['https://k:MARKER@bucket', 'does not start with s3://'],
    ['s3://bucket/MARKER', 'needs a key, a secret and a bucket'],
    ['s3://k:MARKER@', 'needs a key, a secret and a bucket'],
    ['s3://k:MARKER%@bucket', '%25'],
    ['s3://k:s@bucket?MARKER=1', 'takes only the options'],
    ['s3://k:s@bucket?endpoint=MARKER:9000', 'not an http or https URL'],
    ['s3://k:s@bucket?session_token=MARKER', 'would expire'],
    ['s3://k:MARKER@bucket?role=instance', 'both a key and a role'],
    ['s3://bucket?role=MARKER', 'neither instance nor container'],
    ['s3://k:s@bucket?region=MARKER/1', 'has a region'],
    ['s3://k:s@bucket?path_style=MARKER', 'neither true nor false'],
  ])('%s is refused without being quoted', (url, problem) => {
    expect(() => parseBlobUrl(url)).toThrow(problem);
    expect(() => parseBlobUrl(url)).not.toThrow(/MARKER/i);
  });

  test.each([
    ' S3://k:a/b+c@bucket//team/merv/?region=EU-West-1\r\n',
    's3://k:a%2Fb%2Bc@bucket/team/merv?region=eu-west-1',
  ])('%j is understood', (url) => {
    const where = { bucket: 'bucket', prefix: 'team/merv/', region: 'eu-west-1', pathStyle: false };
    expect(parseBlobUrl(url)).toEqual({ credentials: { accessKeyId: 'k', secretAccessKey: 'a/b+c' }, ...where });
  });
});
