import { z } from 'zod';
import { invalid } from '../../contract/errors';
import { agentTool } from '../dispatch/tool';
import {
  ArtifactDetails,
  ArtifactUploadReply,
  ListedArtifact,
  toArtifactReply,
  toArtifactUploadReply,
  toArtifactView,
  toListedArtifact,
} from '../views/files';
import { id, name, nextPage, paging, path, target, toViewRange, viewRange } from './fields';

export const artifactUpload = agentTool({
  name: 'artifact.upload',
  summary: 'Get a curl command that stores one file from your own side, up to 100 MiB.',
  effect: 'writes',
  input: { path, title: name.optional(), experiment_id: id.optional() },
  output: ArtifactUploadReply,
  run: async (input, { operations, links }) =>
    toArtifactUploadReply(links, await operations.createArtifactUpload(input), input.path),
});

export const artifactGet = agentTool({
  name: 'artifact.get',
  summary: "An artifact's status, first files and download_url (a tar.gz). With path, see that as in sandbox.read.",
  effect: 'reads',
  input: { artifact_id: id.describe("With path, also an object's id."), path: path.optional(), ...viewRange },
  output: ArtifactDetails,
  async run({ artifact_id, path, ...range }, { operations, links }) {
    if (path !== undefined)
      return toArtifactView(links, await operations.viewArtifact(artifact_id, path, toViewRange(range)));
    if (Object.keys(range).length > 0) throw invalid('path', 'give it with a range. "." is the folder itself.');
    const artifact = await operations.getArtifact(artifact_id);
    const files = await operations.listFirstFiles(artifact);
    return {
      ...toArtifactReply(links, artifact),
      files: files?.map(({ path, size }) => ({ path, size_bytes: size })) ?? null,
    };
  },
});

export const artifactList = agentTool({
  name: 'artifact.list',
  summary: 'Artifacts, newest first.',
  effect: 'reads',
  input: { ...target, task_id: id.optional(), ...paging },
  output: z.object({ artifacts: z.array(ListedArtifact), next_page: nextPage }),
  async run(input, { operations, links }) {
    const { items, next_page } = await operations.listArtifacts(input);
    return { artifacts: items.map((file) => toListedArtifact(links, file)), next_page };
  },
});
