import {
  Client,
  Connection,
  type ConnectionOptions,
  defaultGrpcRetryOptions,
  makeGrpcRetryInterceptor,
} from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import { isLoopback } from '../contract/proxy';

export interface TemporalTarget {
  connectionOptions: Pick<ConnectionOptions, 'address' | 'apiKey'> &
    ReturnType<typeof loadClientConnectConfig>['connectionOptions'];
  namespace: string;
}

/** From Temporal's own variables: `TEMPORAL_ADDRESS`, `TEMPORAL_NAMESPACE`, `TEMPORAL_API_KEY`, `TEMPORAL_TLS…`. */
export function temporalFromEnv(): TemporalTarget {
  const { connectionOptions, namespace } = loadClientConnectConfig();
  return {
    connectionOptions: { ...connectionOptions, address: connectionOptions.address || '127.0.0.1:7233' },
    namespace: namespace || 'default',
  };
}

/** Temporal gives this refusal the same code and cause as any other busy workflow's. Only its words differ. */
export const isClosing = ({ details }: { details: string }): boolean => details.includes('workflow is closing');

/** The SDK backs off for seconds from any busy workflow, but a lease takes only milliseconds to continue as new. */
function retryInterceptor(): ReturnType<typeof makeGrpcRetryInterceptor> {
  const usual = defaultGrpcRetryOptions();
  const soon = defaultGrpcRetryOptions({ initialIntervalMs: () => 40 });
  return makeGrpcRetryInterceptor({
    ...usual,
    delayFunction: (attempt, status) => (isClosing(status) ? soon : usual).delayFunction(attempt, status),
  });
}

/** Connects at its first call, so that a process can start before Temporal does. */
export function temporalClient({ connectionOptions, namespace }: TemporalTarget): Client {
  const channelArgs = {
    // gRPC's own pause between reconnections grows to two minutes.
    'grpc.initial_reconnect_backoff_ms': 200,
    'grpc.max_reconnect_backoff_ms': 1000,
    // gRPC follows `http_proxy` even to this computer.
    'grpc.enable_http_proxy': isLoopback(connectionOptions.address ?? 'localhost') ? 0 : 1,
  };
  return new Client({
    connection: Connection.lazy({
      ...(connectionOptions as ConnectionOptions),
      channelArgs,
      interceptors: [retryInterceptor()],
    }),
    namespace,
  });
}
