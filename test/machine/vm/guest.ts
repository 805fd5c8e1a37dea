import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import which from 'which';
import { toolsDir } from '../../../cli/programs/folders';
import { FakeAws } from '../../fakes/aws';

const IMAGE = join(toolsDir(), 'debian-guest');

/** Delete the image's folder to have it built again. */
export function ensureImage() {
  const needed = ['qemu-system-x86_64', ...(existsSync(IMAGE) ? [] : ['mmdebstrap', 'mke2fs'])];
  if (needed.some((name) => !which.sync(name, { nothrow: true, path: process.env.PATH }))) {
    throw new Error('Run: sudo apt-get install qemu-system-x86 mmdebstrap e2fsprogs');
  }
  if (existsSync(IMAGE)) return;
  const script = join(__dirname, 'image.sh');
  if (process.getuid() !== 0) throw new Error(`Building the guest needs root, once. Run: sudo ${script} ${IMAGE}`);
  execFileSync(script, [IMAGE], { stdio: 'inherit', env: process.env });
}

/** AWS, because its user data has the backstop timer. Its one machine is an emulated guest that can reach nothing. */
export class QemuCloud extends FakeAws {
  override realMachines = false;
  qemu?: ChildProcess;
  userData = '';

  constructor(private readonly folder: string) {
    super();
  }

  override add(fields) {
    const seed = join(this.folder, 'seed');
    this.userData = fields.userData;
    mkdirSync(seed);
    writeFileSync(join(seed, 'user-data'), this.userData);
    writeFileSync(join(seed, 'meta-data'), `instance-id: ${fields.id}\nlocal-hostname: guest\n`);
    const options = [
      ['-accel', 'tcg', '-m', '1024', '-nodefaults', '-display', 'none'],
      ['-serial', `file:${join(this.folder, 'console')}`],
      ['-kernel', join(IMAGE, 'kernel'), '-initrd', join(IMAGE, 'initrd')],
      ['-append', 'root=/dev/vda rw console=ttyS0 mitigations=off'],
      ['-drive', `file=${join(IMAGE, 'disk')},format=raw,if=virtio,snapshot=on`],
      ['-drive', `file=fat:${seed},file.label=CIDATA,format=raw,if=virtio,readonly=on`],
      ['-nic', `user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:${this.sshPort}-:22`],
      ['-device', 'virtio-rng-pci'],
    ];
    this.qemu = spawn('qemu-system-x86_64', options.flat(), { stdio: ['ignore', 'inherit', 'inherit'] });
    const machine = super.add({ ...fields, host: '127.0.0.1' });
    // As InstanceInitiatedShutdownBehavior asks.
    this.qemu.on('exit', () => super.remove(machine));
    return machine;
  }

  override async remove(machine) {
    if (this.qemu?.kill('SIGKILL')) await once(this.qemu, 'exit');
    await super.remove(machine);
  }

  console() {
    return readFileSync(join(this.folder, 'console'), 'utf8');
  }
}
