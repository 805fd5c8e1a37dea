import { extend } from '../../cli/commands/extend';
import { note } from '../../cli/output/terminal';

jest.mock('../../cli/output/terminal', () => ({ note: jest.fn(), print: jest.fn() }));
jest.mock('../../cli/client/names', () => ({ findMachine: async () => ({ sandbox_uid: 'sbx_1' }) }));
jest.mock('../../cli/client/patient-client', () => ({
  PatientClient: class {
    call = async (tool: string) =>
      tool === 'sandbox.get'
        ? { provider: 'aws', backstop_at: '2099-01-01T02:00:00.000Z' }
        : { sandbox_uid: 'sbx_1', expires_at: '2099-01-01T01:00:00.000Z', time_limit: 7200 };
  },
}));

test('extend says when the machine would end with the service off', async () => {
  await extend('1h', undefined, {});
  expect(note).toHaveBeenCalledWith(expect.stringMatching(/^If the service is off.* at 2099-01-01T02:00/));
});
