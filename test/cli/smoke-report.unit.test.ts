import { hideIdentifiers } from '../../cli/smoke/report';

test.each([
  ['User: arn:aws:iam::123456789012:user/ada is not authorized', 'User: [hidden] is not authorized'],
  [
    "Permission for 'projects/my-lab/zones/a' denied to ada@my-lab.iam.example.com",
    "Permission for '[hidden] denied to [hidden]",
  ],
  ["The client '11111111-2222-4333-8444-555555555555' may not", "The client '[hidden]' may not"],
  ['No answer from 203.0.113.7:22.\r\nSee https://example.com/x?token=abc', 'No answer from [hidden]:22. See [hidden]'],
  ['connect ETIMEDOUT 2001:db8::7:22', 'connect ETIMEDOUT [hidden]'],
  ['Tried [2001:db8:0:0:0:0:0:7]:22 and fe80::1%eth0.', 'Tried [[hidden]]:22 and [hidden].'],
  ['No answer from ssh4.example.com or gpu.lab.internal.', 'No answer from [hidden] or [hidden].'],
  ['gpu-box:22: getaddrinfo ENOTFOUND gpu-box', '[hidden]:22: getaddrinfo ENOTFOUND [hidden]'],
  [
    'compute.disks.create on g5.xlarge at 2030-01-01T14:00:00Z',
    'compute.disks.create on g5.xlarge at 2030-01-01T14:00:00Z',
  ],
  ['The machine shows 7 of its 8 GPUs.', 'The machine shows 7 of its 8 GPUs.'],
])('the report of a smoke test shows "%s" without whom it is about', (said, shown) => {
  expect(hideIdentifiers(said)).toBe(shown);
});
