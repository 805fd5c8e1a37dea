import { parse } from 'protobufjs';

/** The few messages and fields of Modal's API that the fake needs, under their numbers on the wire. */
const { root } = parse(`
  syntax = "proto3";
  message Empty {}
  message Result { int32 status = 1; string exception = 2; int32 exitcode = 3; }
  message Tag { string tagName = 1; string tagValue = 2; }
  message Token { string token = 1; }
  message AppQuery { string appName = 1; string environmentName = 2; int32 objectCreationType = 3; }
  message App { string appId = 1; }
  message EnvironmentQuery { string deploymentName = 1; }
  message Environment {
    message Settings { string imageBuilderVersion = 1; }
    message Metadata { string name = 1; Settings settings = 2; }
    string environmentId = 1; Metadata metadata = 2;
  }
  message ImageOrder {
    message Base { string imageId = 1; }
    message Layer { repeated Base baseImages = 5; repeated string dockerfileCommands = 6; }
    Layer image = 2; string appId = 4; string builderVersion = 9;
  }
  message Image { string imageId = 1; Result result = 2; }
  message Outcome { Result result = 1; }
  message SandboxOrder {
    message Gpu { uint32 count = 2; string gpuType = 4; }
    message Resources {
      uint32 memoryMb = 2; uint32 milliCpu = 3; Gpu gpuConfig = 4; uint32 memoryMbMax = 5; uint32 milliCpuMax = 7;
    }
    message Port { uint32 port = 1; bool unencrypted = 2; }
    message Ports { repeated Port ports = 1; }
    message Definition {
      repeated string entrypointArgs = 1; string imageId = 3; Resources resources = 5; uint32 timeoutSecs = 7;
      Ports openPorts = 20; string name = 30; uint32 idleTimeoutSecs = 33;
    }
    string appId = 1; Definition definition = 2; repeated Tag tags = 4;
  }
  message Sandbox { string sandboxId = 1; }
  message NameQuery { string sandboxName = 1; string environmentName = 2; string appName = 3; }
  message ListQuery { string appId = 1; double beforeTimestamp = 2; bool includeFinished = 4; repeated Tag tags = 5; }
  message List {
    message Entry { string id = 1; double createdAt = 3; repeated Tag tags = 6; string name = 7; }
    repeated Entry sandboxes = 1;
  }
  message TaskQuery { string sandboxId = 1; float timeout = 2; }
  message Rates { map<string, string> rates = 1; }
  message Task { string taskId = 1; Result taskResult = 2; }
  message Tunnels {
    message Tunnel {
      string host = 1; uint32 port = 2; string unencryptedHost = 3; uint32 unencryptedPort = 4; uint32 containerPort = 5;
    }
    Result result = 1; repeated Tunnel tunnels = 2;
  }
`);

const RPCS = {
  AuthTokenGet: ['Empty', 'Token'],
  AppGetOrCreate: ['AppQuery', 'App'],
  EnvironmentGetOrCreate: ['EnvironmentQuery', 'Environment'],
  ImageGetOrCreate: ['ImageOrder', 'Image'],
  ImageJoinStreaming: ['Image', 'Outcome'],
  SandboxCreate: ['SandboxOrder', 'Sandbox'],
  SandboxGetFromName: ['NameQuery', 'Sandbox'],
  SandboxList: ['ListQuery', 'List'],
  SandboxGetTaskId: ['TaskQuery', 'Task'],
  SandboxGetTunnels: ['Sandbox', 'Tunnels'],
  SandboxWait: ['Sandbox', 'Outcome'],
  SandboxTerminate: ['Sandbox', 'Empty'],
  WorkspaceBillingRates: ['Empty', 'Rates'],
};

/** The service's definition, as `@grpc/grpc-js` takes it. */
export const service = Object.fromEntries(
  Object.entries(RPCS).map(([rpc, names]) => {
    const [request, response] = names.map((name) => root.lookupType(name));
    const method = {
      path: `/modal.client.ModalClient/${rpc}`,
      requestStream: false,
      responseStream: rpc.endsWith('Streaming'),
      requestDeserialize: (bytes) => request.toObject(request.decode(bytes), { defaults: true }),
      responseSerialize: (reply) => Buffer.from(response.encode(response.fromObject(reply)).finish()),
    };
    return [rpc, method];
  }),
);
