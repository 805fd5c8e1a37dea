import { sqliteSites } from './harness';
import { describeEverySuite } from './suites';

describe('SQLite and files', () => describeEverySuite(sqliteSites()));
