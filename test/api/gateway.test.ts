import { FakeLambda } from '../fakes/lambda_labs';
import { startWorld } from '../support/world';
import { isolationSuite } from './isolation.suite';
import { limitsSuite } from './limits.suite';
import { mcpSuite } from './mcp.suite';
import { openApiSuite } from './openapi.suite';
import { pythonSuite } from './python.suite';
import { secretsSuite } from './secrets.suite';

/** One service for all the suites, with one project whose machine has a job that never ends. */
const shared = { world: undefined, cloud: undefined, owner: undefined, sandbox_uid: '', job: undefined };

beforeAll(async () => {
  shared.cloud = await new FakeLambda().start();
  shared.world = await startWorld({ clouds: [shared.cloud] });
  shared.owner = await shared.world.agent({ settings: { price_usd_per_hour: 2 } });
  const { sandbox_uid } = await shared.owner.rent({ experiment_id: 'MARKER-experiment' });
  const job = await shared.owner.call('sandbox.run', { sandbox_uid, command: 'echo MARKER; exec sleep 3000' });
  Object.assign(shared, { sandbox_uid, job });
});
afterAll(async () => {
  await shared.world?.stop();
  await shared.cloud?.stop();
});

describe('OpenAPI, the client and metrics', () => openApiSuite(shared));
describe('isolation', () => isolationSuite(shared));
describe('secrets and logs', () => secretsSuite(shared));
describe('limits', () => limitsSuite(shared));
describe('the Python client', () => pythonSuite(shared));
describe('MCP', () => mcpSuite(shared));
