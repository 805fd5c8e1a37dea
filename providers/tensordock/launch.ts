import { randomInt } from 'node:crypto';
import { z } from 'zod';
import type { Offer } from '../../contract/offer';
import type { PortForward } from '../kit/endpoint';
import { classifyRefusal, scriptAsCloudInit, soldOut } from '../kit/ordering';
import { Rows } from '../kit/rows';
import { beforeOrder, type Order } from '../provider';
import type { Stock, TensorDockApi } from './api';
import type { Settings } from './config';
import { SHARED_ADDRESS_SUFFIX } from './inventory';
import { typeName } from './offers';

const Host = z.object({
  location_id: z.string(),
  available_resources: z.object({
    gpus: z.array(z.object({ v0Name: z.string() })),
    available_ports: z.array(z.number()).nullish(),
  }),
});
const Hosts = z.object({ data: z.object({ hostnodes: Rows }) });
const Created = z.object({ data: z.object({ id: z.string().min(1) }) });

type Network = { useDedicatedIp: true } | { port_forwards: PortForward[] };

/** TensorDock answers an order more slowly than the other clouds do. */
const ORDER_TIMEOUT_MS = 120_000;
const PORT_CHOSEN_BY_HOST = 0;

export async function launch(api: TensorDockApi, settings: Settings, order: Order): Promise<string> {
  const { ref, offer, bootScript } = order;
  const stock = await beforeOrder(() => findStock(api, offer));
  if (!stock) throw soldOut(offer);
  const network = await beforeOrder(() => chooseNetwork(api, settings, stock));

  const attributes = {
    name: 'port_forwards' in network ? ref.name + SHARED_ADDRESS_SUFFIX : ref.name,
    type: 'virtualmachine',
    image: settings.image,
    location_id: stock.location,
    resources: {
      vcpu_count: offer.cpu,
      ram_gb: offer.memory && offer.memory / 1024,
      storage_gb: offer.disk_gb,
      gpus: { [stock.v0Name]: { count: offer.gpu_count } },
    },
    ...network,
    ssh_key: ref.publicKey,
    cloud_init: scriptAsCloudInit(bootScript(settings.ssh_user)),
  };
  const body = { data: { type: 'virtualmachine', attributes } };
  try {
    const created = await api.call('POST', '/instances', Created, { body, timeoutMs: ORDER_TIMEOUT_MS });
    return created.data.id;
  } catch (error) {
    throw await classifyRefusal(error, async () => (await findStock(api, offer)) !== undefined);
  }
}

/** The stock that an offer was made from, if it still has enough GPUs. */
async function findStock(api: TensorDockApi, offer: Offer): Promise<Stock | undefined> {
  const gpuCount = offer.gpu_count ?? 1;
  const allStock = await api.listStock();
  return allStock.find((stock) => {
    const isOffered = stock.location === offer.region && typeName(stock, gpuCount) === offer.instance_type;
    return isOffered && stock.max_count >= gpuCount;
  });
}

/** An address of the machine's own where the location has one, and else a port of the host's. */
async function chooseNetwork(api: TensorDockApi, settings: Settings, stock: Stock): Promise<Network> {
  if (stock.network_features?.dedicated_ip_available) return { useDedicatedIp: true };

  const { data } = await api.call('GET', '/hostnodes', Hosts);
  const freePorts = api.rows
    .parse(data.hostnodes, Host)
    .filter((host) => host.location_id === stock.location)
    .filter((host) => host.available_resources.gpus.some((gpu) => gpu.v0Name === stock.v0Name))
    .flatMap((host) => host.available_resources.available_ports ?? []);
  // The port is picked at random, so that orders placed together do not all ask for the first.
  const freePort = freePorts.length > 0 ? freePorts[randomInt(freePorts.length)] : undefined;
  return { port_forwards: [{ internal_port: settings.ssh_port, external_port: freePort ?? PORT_CHOSEN_BY_HOST }] };
}
