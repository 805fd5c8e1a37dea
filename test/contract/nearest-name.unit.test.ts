import { nearName } from '../../contract/nearest-name';

const FIELDS = ['sandbox_uid', 'command', 'name', 'cwd', 'timeout_seconds', 'outputs', 'env', 'public_key'];

test.each([
  ['cmd', 'command'],
  ['comand', 'command'],
  ['nmae', 'name'],
  ['timeout', 'timeout_seconds'],
  ['sandboxId', 'sandbox_uid'],
  ['ssh_key', 'public_key'],
  ['gpu', undefined],
  ['image', undefined],
  ['background', undefined],
  ['模型', undefined],
])('the field %s suggests %s', (typed, suggested) => {
  expect(nearName(typed, FIELDS)).toBe(suggested);
});
