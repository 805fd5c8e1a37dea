import { artifactGet, artifactList, artifactUpload } from './artifacts';
import { auditList } from './audit';
import { experimentGet, experimentList, experimentTransition } from './experiments';
import { job, runs, terminal } from './jobs';
import { attach, extend, get, list, update } from './machines';
import { options } from './options';
import { keyCreate, keyList, keyRevoke, projectCreate, projectList, projectUpdate } from './projects';
import { providerConfigure, providerList, providerVerify } from './providers';
import { pullOutputs } from './pull';
import { release, terminate } from './release';
import { request } from './request';
import { run } from './run';
import { secretDelete, secretList, secretSet } from './secrets';
import { spendReport } from './spend';
import { storageFetch, storageFind, storageObject, storageSubmit } from './storage';
import { taskCancel, taskGet, taskList, taskResume, taskSubmit } from './tasks';
import { usage } from './usage';
import { read, write } from './workspace';

/** The one table of tools, in the order in which an agent meets them. */
export const tools = [
  taskSubmit,
  taskGet,
  taskList,
  taskCancel,
  taskResume,
  options,
  request,
  get,
  list,
  attach,
  extend,
  update,
  write,
  run,
  job,
  runs,
  terminal,
  read,
  usage,
  pullOutputs,
  release,
  artifactUpload,
  artifactGet,
  artifactList,
  storageSubmit,
  storageFind,
  storageFetch,
  storageObject,
  experimentGet,
  experimentList,
  experimentTransition,
  spendReport,
  secretList,
  projectCreate,
  projectList,
  projectUpdate,
  keyCreate,
  keyList,
  keyRevoke,
  providerConfigure,
  providerVerify,
  providerList,
  terminate,
  secretSet,
  secretDelete,
  auditList,
] as const;
