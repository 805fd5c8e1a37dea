import { useServers } from './harness';
import { describeEverySuite } from './suites';

describe('PostgreSQL and S3', () => describeEverySuite(useServers().newSite));
