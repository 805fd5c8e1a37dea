const STALE =
  "Thunder's document is from April 2026. Its CLI and Terraform provider have moved on, and we follow them.";
const NO_MODE = "Thunder's Terraform provider calls `mode` obsolete and leaves it out.";
const NO_ADDRESS = 'A machine has no address at first. The document has no way to say so, and the adapter takes null.';
const LATER_PAGING = "A later copy of RunPod's document has pages. The adapter reads lists with and without them.";

/** For each cloud that has a document: every known difference from it, and why it stays. */
export const allowed: Record<string, Record<string, string>> = {
  lambda_labs: {},
  thunder_compute: {
    'GET /v1/auth/validate: not in the document': STALE,
    'GET /v2/specs: not in the document': STALE,
    'GET /v2/pricing: not in the document': STALE,
    'GET /v2/status: not in the document': STALE,
    "POST /instances/create: request must have required property 'mode'": NO_MODE,
    'POST /instances/create: request must match exactly one schema in oneOf': NO_MODE,
  },
  hyperstack: {
    'GET /core/flavors: reply 200 /data/*/flavors/*/image_restrictions is not declared':
      "Hyperstack's documentation describes the field, and this copy of the document is older.",
    'GET /pricebook: reply 200 /*/value must be number': 'Clients meet decimal strings too, so the fake sends both.',
    "POST /core/virtual-machines: request /security_rules/* must have required property 'virtual_machine_id'":
      'The document requires a field that it does not define, and a machine has no id before it is made.',
    'POST /core/virtual-machines: reply 200 /instances/*/floating_ip must be string': NO_ADDRESS,
    'GET /core/virtual-machines: reply 200 /instances/*/floating_ip must be string': NO_ADDRESS,
  },
  runpod: {
    'GET /v2/pods: reply 200 /pagination is not declared': LATER_PAGING,
    'GET /v2/pods: query /cursor is not declared': LATER_PAGING,
  },
  vast: {
    'POST /api/v0/bundles: request /order must NOT have fewer than 2 items':
      'The document puts on the list a rule that its own text gives for each entry: a field and a direction.',
    'PUT /api/v0/asks/{id}: request /env must be string': "Vast.ai's own command line sends an object.",
    'GET /api/v0/instances/{id}: reply 200 /instances/extra_env/* must be string':
      'The document has pairs in the list and strings here. The adapter reads neither.',
    'GET /api/v0/instances/{id}: reply 200 /instances must be object': 'It is null for a machine that is gone.',
  },
  digitalocean: {},
};
