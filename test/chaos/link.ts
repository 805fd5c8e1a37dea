import { connect, createServer, type Server, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** The network between the service and one machine's sshd. */
export class Link {
  private readonly server: Server;
  private readonly sockets = new Set<Socket>();
  private flowing: Promise<unknown> = Promise.resolve();
  private downUntil = 0;

  /** `onPacket` is called before each is passed on, with its size if it comes from the machine, and else 0. */
  constructor(host: string, port: number, sshdPort: number, onPacket: (bytesFromMachine: number) => void) {
    const carry = (from: Socket, to: Socket, isFromMachine: boolean) => {
      const inTurn = (step: () => unknown) => {
        this.flowing = this.flowing.then(step);
      };
      this.sockets.add(from);
      from.on('error', () => {});
      from.on('data', (packet) => {
        onPacket(isFromMachine ? packet.length : 0);
        inTurn(() => void (to.writable && to.write(packet)));
      });
      from.on('close', () => {
        this.sockets.delete(from);
        inTurn(() => to.destroySoon());
      });
    };
    this.server = createServer({ noDelay: true }, (outer) => {
      if (Date.now() < this.downUntil) return void outer.destroy();
      const inner = connect({ host, port: sshdPort, noDelay: true });
      carry(outer, inner, false);
      carry(inner, outer, true);
    }).listen(port, host);
  }

  /** Drops every connection with what it was carrying, and new ones for `ms`. */
  cut(ms = 0) {
    this.downUntil = Math.max(this.downUntil, Date.now() + ms);
    for (const socket of this.sockets) socket.destroy();
  }

  /** Everything arrives, but only after `ms`. */
  stall(ms: number) {
    this.flowing = Promise.all([this.flowing, sleep(ms)]);
  }

  close() {
    this.server.close();
    this.cut();
  }
}
