import { allPages, scrub } from '../../../providers/kit/http';

test('a list that never ends is an outage', async () => {
  await expect(allPages(async () => [[1], true])).rejects.toMatchObject({ kind: 'unavailable' });
});

test('a secret is removed before the message is cut, so that no half of it stays', () => {
  expect(scrub(`${'word '.repeat(59)}top-secret-value`, ['top-secret-value'])).not.toContain('top');
  expect(scrub('bad: "#!\\/bin\\/sh\\necho key"')).toBe('bad: "[redacted]');
});
