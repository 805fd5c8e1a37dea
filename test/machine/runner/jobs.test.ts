import { describeJobs } from './jobs.suite';

describeJobs('GNU');
