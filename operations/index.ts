/**
 * All that can be asked of the service. Each operation takes a context and a plain request, and either gives what
 * happened or throws a `Refusal`. The gateway's tools can reach these and nothing else.
 */

export { createArtifactUpload, getArtifact, listArtifacts, listFirstFiles, viewArtifact } from './files/artifacts';
export { copyFromMachine, copyToMachine } from './files/copy';
export { changeObject, createObjectUpload, getFileToFetch, getObject, listObjects } from './files/objects';
export { preparePull } from './files/pull';
export { viewWorkspace, writeWorkspace } from './files/workspace';
export { cancelJob } from './jobs/cancel';
export { findLargerOffer } from './jobs/larger-offer';
export { launchJob } from './jobs/launch';
export { readLog } from './jobs/logs';
export {
  findLatestCommand,
  findLeaseEndBeforeTimeout,
  listJobs,
  readJob,
  waitForJobEnd,
  waitForJobStart,
} from './jobs/read';
export { attachExperiment } from './leases/attach';
export { findExpiryWarnings } from './leases/expiry-warning';
export { extendLease } from './leases/extend';
export { listLeases, readLease, waitUntilSettled } from './leases/read';
export { releaseMachines } from './leases/release';
export { rentMachine } from './leases/rent';
export { grantAccess } from './leases/ssh-access';
export { listMeantMachines, listOtherMachines } from './leases/target';
export { terminateMachines } from './leases/terminate';
export { updateLease } from './leases/update';
export { findLatestSamples, readUsage } from './leases/usage';
export { listAuditEntries } from './projects/audit';
export { listExperiments, readExperiment, transitionExperiment } from './projects/experiments';
export { createKey, listKeys, revokeKey } from './projects/keys';
export { createProject, listProjects, updateProject } from './projects/projects';
export { deleteSecret, listSecrets, setSecret } from './projects/secrets';
export { reportSpend } from './projects/spend';
export { configureProvider } from './providers/configure';
export { findOffers } from './providers/offers';
export { listProviders } from './providers/read';
export { verifyProvider } from './providers/verify';
export { cancelTask } from './tasks/cancel';
export { listTasks, listTrials, readTask, readTrial, reportTask } from './tasks/read';
export { resumeTask } from './tasks/resume';
export { submitTask } from './tasks/submit';
