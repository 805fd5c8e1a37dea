import { noteBackstop } from '../../../cli/client/renting';
import { note } from '../../../cli/output/terminal';

jest.mock('../../../cli/output/terminal', () => ({ note: jest.fn() }));

test.each([
  ['aws', /it ends itself in [^,]*, at \S+Z\.$/],
  ['gcp', /it stops in .*, but the bill for its disk goes on\.$/],
  ['azure', /it stops in .*, but the bill for its disk and address goes on\.$/],
])('the note on a backstop at %s says what bills after it', async (provider, said) => {
  await noteBackstop({ provider, backstop_at: new Date(Date.now() + 3_600_000).toISOString() });
  expect(note).toHaveBeenLastCalledWith(expect.stringMatching(said));
});
