import type { InstancesClient, protos } from '@google-cloud/compute';
import { Pace } from '../kit/pace';
import { loadOnce, oncePerKey } from '../kit/sdk/cache';
import { allPagesByToken, parseJson, requireField } from '../kit/sdk/replies';
import { ProviderError } from '../provider';
import { type Config, parseKeyFile } from './config';
import { transportTo } from './transport';

export type Disk = protos.google.cloud.compute.v1.IDisk;
export type Instance = protos.google.cloud.compute.v1.IInstance;
export type MachineType = protos.google.cloud.compute.v1.IMachineType;
export type Operation = protos.google.cloud.compute.v1.IOperation;
type ClientOptions = ConstructorParameters<typeof InstancesClient>[0];

const PRICE_LIST_URL = 'https://cloudbilling.googleapis.com/v1/services/6F81-5844-456A/skus';
const INTERVAL_MS = { read: 50, change: 100 };

/**
 * Making a client hashes megabytes of definitions, so all accounts share these. They hold no credentials: each call
 * brings its own token. Each is loaded by its path, since the package's index loads over a hundred.
 */
async function loadClients(baseUrl: string) {
  const { PassThroughClient } = await import('google-auth-library');
  const { AcceleratorTypesClient } = await import('@google-cloud/compute/build/src/v1/accelerator_types_client');
  const { DisksClient } = await import('@google-cloud/compute/build/src/v1/disks_client');
  const { FirewallsClient } = await import('@google-cloud/compute/build/src/v1/firewalls_client');
  const { InstancesClient } = await import('@google-cloud/compute/build/src/v1/instances_client');
  const { MachineTypesClient } = await import('@google-cloud/compute/build/src/v1/machine_types_client');
  const { ZoneOperationsClient } = await import('@google-cloud/compute/build/src/v1/zone_operations_client');
  // With no `authClient`, the SDK would ask a metadata address for one.
  const authClient = new PassThroughClient({ transporterOptions: { fetchImplementation: transportTo(baseUrl) } });
  const onFirstUse = <Client>(ClientClass: new (options: ClientOptions) => Client) => {
    let client: Client | undefined;
    return () => (client ??= new ClientClass({ authClient, universeDomain: 'googleapis.com' }));
  };
  return {
    accelerators: onFirstUse(AcceleratorTypesClient),
    disks: onFirstUse(DisksClient),
    firewalls: onFirstUse(FirewallsClient),
    instances: onFirstUse(InstancesClient),
    machineTypes: onFirstUse(MachineTypesClient),
    operations: onFirstUse(ZoneOperationsClient),
  };
}

/** By base URL, which is empty for Google's own address. */
const clientLoaders = oncePerKey((baseUrl) => loadOnce(() => loadClients(baseUrl)));

type Clients = Awaited<ReturnType<typeof loadClients>>;
type CallOptions = { retry: null; autoPaginate: false; otherArgs: { headers: { authorization: string } } };
type Call<T> = (clients: Clients, options: CallOptions) => Promise<T>;
type Query = { project: string; zone: string; filter: string; maxResults: number; pageToken?: string };
type Page<T> = [T[], unknown, { kind?: string | null; nextPageToken?: string | null }];
type Lister<T> = { list(query: Query, options: CallOptions): Promise<Page<T>> };

/** Our transport throws a `ProviderError`, which the SDK passes on either as it is or as the cause of its own. */
function toProviderError(thrown: unknown): ProviderError {
  const { cause, name } = thrown as Error;
  if (thrown instanceof ProviderError) return thrown;
  if (cause instanceof ProviderError) return cause;
  // The SDK's own messages can quote a body, so only the name is passed on.
  return new ProviderError('unavailable', `The cloud's reply is unreadable (${name}).`);
}

export type Api = ReturnType<typeof openApi>;

/** One account's calls to Compute Engine and the price list: signed, paced, with a deadline and no retries. */
export function openApi(config: Config) {
  const { settings, baseUrl, paceScale } = config;
  const key = parseKeyFile(config);
  const project = settings.project_id ?? key.project_id;
  const transport = transportTo(baseUrl);
  const loadSharedClients = clientLoaders(baseUrl ?? '');
  const paces = { read: new Pace(INTERVAL_MS.read * paceScale), change: new Pace(INTERVAL_MS.change * paceScale) };

  const loadSigner = loadOnce(async () => {
    const { JWT } = await import('google-auth-library');
    const jwt = new JWT({
      email: key.client_email,
      key: key.private_key,
      scopes: ['https://www.googleapis.com/auth/cloud-platform'],
      transporterOptions: { fetchImplementation: transport },
    });
    // Its own retries would multiply the deadline.
    jwt.transporter.interceptors.request.add({
      resolved: async (request) => ({ ...request, retry: false, retryConfig: undefined }),
    });
    return jwt;
  });

  async function send<T>(pace: Pace, urgent: boolean, call: (authorization: string) => Promise<T>): Promise<T> {
    await pace.turn(urgent);
    try {
      const signer = await loadSigner();
      const { token } = await signer.getAccessToken();
      return await call(`Bearer ${requireField(token, 'token')}`);
    } catch (thrown) {
      const error = toProviderError(thrown);
      if (error.retryAfterMs) pace.pause(error.retryAfterMs * paceScale);
      throw error;
    }
  }

  const sender =
    (pace: Pace, urgent: boolean) =>
    async <T>(call: Call<T>): Promise<T> => {
      const clients = await loadSharedClients();
      return send(pace, urgent, (authorization) =>
        call(clients, { retry: null, autoPaginate: false, otherArgs: { headers: { authorization } } }),
      );
    };
  const read = sender(paces.read, true);

  return {
    project,
    read,
    insert: sender(paces.change, false),
    remove: sender(paces.change, true),

    /** All of a zone's things whose `field` matches the whole of `pattern`, a regular expression. */
    list: <T>(
      pickClient: (clients: Clients) => Lister<T>,
      zone: string,
      field: string,
      pattern: string,
    ): Promise<T[]> =>
      allPagesByToken(async (pageToken) => {
        const query = { project, zone, filter: `${field} eq "${pattern}"`, maxResults: 500, pageToken };
        const [items, , page] = await read((clients, options) => pickClient(clients).list(query, options));
        requireField(page.kind, 'list');
        return { items, next: page.nextPageToken };
      }),

    /** A page of the price list, which is another API than the SDK's. */
    skus: (pageSize: number, pageToken = ''): Promise<unknown> =>
      send(paces.read, true, async (authorization) => {
        const query = new URLSearchParams({ currencyCode: 'USD', pageSize: String(pageSize), pageToken });
        const response = await transport(`${PRICE_LIST_URL}?${query}`, { headers: { authorization } });
        return parseJson(await response.text());
      }),
  };
}
