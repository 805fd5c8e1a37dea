export { jobWorkflow, transferWorkflow } from './job/workflow';
export { leaseWorkflow } from './lease/workflow';
export { sweepWorkflow } from './sweep';
export { taskWorkflow } from './task/workflow';
export { webhookWorkflow } from './webhook';
